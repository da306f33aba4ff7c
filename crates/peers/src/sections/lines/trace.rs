//! Reading lackey's log. The subject marks its operations by stores to addresses that it announces.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};

const LINE: u64 = 64;

/// What a store at this distance from the first marker means.
#[derive(Clone, Copy)]
pub enum Marker {
    Begin,
    End,
    NextWindow,
}

pub struct Operation {
    thread: u32,
    window: usize,
    /// Each line that it wrote, and the instruction that first did.
    pub lines: HashMap<u64, u64>,
}

#[derive(Default)]
pub struct Trace {
    pub operations: Vec<Operation>,
    pub program_base: u64,
    /// The subject's own words, such as a panic's.
    pub remarks: Vec<String>,
}

#[derive(Default)]
struct Thread {
    window: usize,
    open: Option<Operation>,
}

impl Trace {
    pub fn read(mut log: impl BufRead) -> Result<Self> {
        let (mut trace, mut threads) = (Self::default(), HashMap::<u32, Thread>::new());
        let (mut running, mut instruction, mut markers) = (1, 0, u64::MAX);
        let (mut text, mut stacks) = (String::new(), Vec::<Range<u64>>::new());
        while log.read_line(&mut text)? > 0 {
            if let Some(access) = text.strip_prefix("I ") {
                instruction = address_and_size(access)?.0;
            } else if let Some(access) = text.strip_prefix(" S").or(text.strip_prefix(" M")) {
                let (address, size) = address_and_size(access)?;
                let thread = threads.entry(running).or_default();
                let marks = |marker| address.checked_sub(markers) == Some(marker as u64);
                if marks(Marker::Begin) {
                    let (window, lines) = (thread.window, HashMap::new());
                    thread.open = Some(Operation { thread: running, window, lines });
                } else if marks(Marker::End) {
                    trace.operations.extend(thread.open.take());
                } else if marks(Marker::NextWindow) {
                    thread.window += 1;
                } else if let Some(operation) = &mut thread.open
                    && !stacks.iter().any(|stack| stack.contains(&address))
                {
                    for line in address / LINE..=(address + size - 1) / LINE {
                        operation.lines.entry(line).or_insert(instruction);
                    }
                }
            } else if text.starts_with(" L") {
                // Loads leave a line shared among caches.
            } else if let Some((_, event)) = text.split_once("SCHED[") {
                if let Some((thread, _)) = event.split_once("]:  acquired lock") {
                    running = thread.parse()?;
                }
            } else if let Some(address) = text.strip_prefix("@markers") {
                markers = hex(address)?;
            } else if let Some(address) = text.strip_prefix("@base") {
                trace.program_base = hex(address)?;
            } else if let Some(stack) = text.strip_prefix("@stack") {
                let (start, size) = address_and_size(stack)?;
                stacks.push(start..start + size);
            } else if !text.starts_with("==") {
                trace.remarks.push(text.trim_end().into());
            }
            text.clear();
        }
        Ok(trace)
    }

    /// The lines that more than one thread writes.
    pub fn shared_lines(&self) -> HashSet<u64> {
        self.lines_where(|operation| (operation.thread, 0), |writers, _| writers > 1)
    }

    /// The lines that every thread writes in every window. A line that a page number picks, as in
    /// a hash table, may be shared but is not among them.
    pub fn fixed_lines(&self) -> HashSet<u64> {
        self.lines_where(|operation| (operation.thread, operation.window), |some, all| some == all)
    }

    /// Groups the operations, and keeps a line by how many of all the groups write it.
    fn lines_where(
        &self,
        group: impl Fn(&Operation) -> (u32, usize),
        keep: impl Fn(usize, usize) -> bool,
    ) -> HashSet<u64> {
        let all = self.operations.iter().map(&group).collect::<HashSet<_>>().len();
        let mut writers = HashMap::<u64, HashSet<_>>::new();
        for operation in &self.operations {
            for &line in operation.lines.keys() {
                writers.entry(line).or_default().insert(group(operation));
            }
        }
        writers
            .into_iter()
            .filter(|(_, some)| keep(some.len(), all))
            .map(|(line, _)| line)
            .collect()
    }
}

fn hex(text: &str) -> Result<u64> {
    u64::from_str_radix(text.trim(), 16).with_context(|| format!("{text:?} is no address"))
}

fn address_and_size(text: &str) -> Result<(u64, u64)> {
    let (address, size) = text.split_once(',').with_context(|| format!("{text:?} is no access"))?;
    Ok((hex(address)?, size.trim().parse()?))
}

/// Lets a pipe fill between reads. Lackey writes line by line, and waking a reader for each
/// would take most of its time.
pub struct Unhurried<R>(pub R);

impl<R: Read> Read for Unhurried<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(Duration::from_micros(500));
        self.0.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_private_shared_or_fixed() {
        let mut log = String::from("@markers 10\n");
        for (thread, windows) in [(2, [["1000", "2000"], ["3000", "3000"]]), (3, [["2008"; 2]; 2])]
        {
            log += &format!("--7--   SCHED[{thread}]:  acquired lock (x)\n");
            log += &format!("@stack {thread}000000,4096\n");
            for stores in windows {
                log += &format!(" S 12,1\n S 5000,8\n S 10,1\nI  99,3\n S {thread}000008,8\n");
                log.extend(stores.map(|address| format!(" S {address},8\n")));
                log += " L 6000,8\n M 4000,8\n S 11,1\n";
            }
        }
        let trace = Trace::read(log.as_bytes()).unwrap();
        let written: Vec<_> = trace.operations.iter().map(|op| op.lines.len()).collect();
        assert_eq!(written, [3, 2, 2, 2]);
        assert_eq!(trace.shared_lines(), [0x2000 / LINE, 0x4000 / LINE].into());
        assert_eq!(trace.fixed_lines(), [0x4000 / LINE].into());
    }
}
