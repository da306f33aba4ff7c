//! Reading the output of `numactl --hardware` as people paste it.

mod words;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use numapool_ids::{CpuId, NodeId};

use self::words::{Word, Words};
use crate::ids::{Id, holds, parse_list};
use crate::text::{self, Text};
use crate::{Error, Node, Topology};

impl Topology {
    /// The machine that this output of `numactl --hardware` describes.
    ///
    /// It may be wrapped, quoted, indented and among other text. Output that is cut short, or
    /// that describes two different machines, is an error.
    pub fn from_numactl(paste: &str) -> Result<Self, Error> {
        text::check_size(paste.as_bytes())?;
        parse(&text::normalise(paste))
    }

    /// As [`from_numactl`](Self::from_numactl), from a file or a pipe in UTF-8, or in UTF-16
    /// with a byte-order mark. Error messages call the input `name`.
    pub fn read_numactl(reader: impl Read, name: impl AsRef<Path>) -> Result<Self, Error> {
        let paste = Text::read(reader, name.as_ref().to_owned())?;
        parse(paste.contents()).map_err(|error| error.in_file(name.as_ref()))
    }
}

/// What a line of the output starts with.
enum Heading<'a> {
    Available(Word<'a>),
    Fact(Word<'a>, Fact),
    Distances,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    Cpus,
    Size,
    Free,
}

const FACTS: [(&str, Fact); 3] =
    [("cpus:", Fact::Cpus), ("size:", Fact::Size), ("free:", Fact::Free)];

fn parse(paste: &str) -> Result<Topology, Error> {
    let mut words = Words::new(paste);
    let mut finished = None;
    let mut output = Output::default();
    while let Some(word) = words.next() {
        match heading(word, &mut words) {
            Some(Heading::Available(count)) => {
                finished = std::mem::take(&mut output).finish(finished)?;
                output.read_header(count, &mut words)?;
            }
            Some(Heading::Fact(node, fact)) => output.read_fact(node, fact, &mut words)?,
            Some(Heading::Distances) => output.read_distances(&mut words)?,
            None => {}
        }
    }
    output.finish(finished)?.map(Topology::new).ok_or_else(|| {
        let message = match paste.lines().position(|line| line.contains("No NUMA available")) {
            Some(index) => ("numactl found no NUMA support, so it lists no CPUs or memory", index),
            None => ("expected the output of `numactl --hardware`, such as `node 0 cpus: 0 1`", 0),
        };
        Error::invalid(message.0).on_line(message.1 + 1)
    })
}

/// The heading that `first` begins, if any, whose other words are then taken.
fn heading<'a>(first: Word<'a>, words: &mut Words<'a>) -> Option<Heading<'a>> {
    let mut ahead = words.clone();
    let heading = if first.is("available:") {
        let count = ahead.next_if(Word::is_numeric)?;
        ahead.next_if(|word| word.is("nodes") || word.is("node"))?;
        Heading::Available(count)
    } else if !first.is("node") {
        return None;
    } else if ahead.next_if(|word| word.is("distances:")).is_some() {
        Heading::Distances
    } else {
        let (node, label) = (ahead.next_if(Word::is_numeric)?, ahead.next()?);
        Heading::Fact(node, FACTS.iter().find(|(name, _)| label.is(name))?.1)
    };
    *words = ahead;
    Some(heading)
}

/// One run of the command, as far as it has been read.
#[derive(Default)]
struct Output {
    first_line: Option<usize>,
    announced_count: Option<u64>,
    announced: Option<Vec<NodeId>>,
    nodes: BTreeMap<NodeId, Node>,
    lines: BTreeMap<(NodeId, Fact), usize>,
}

impl Output {
    fn read_header(&mut self, count: Word, words: &mut Words) -> Result<(), Error> {
        self.first_line = Some(count.line);
        self.announced_count = Some(count.parse(text::number)?);
        // A list that was wrapped or spaced out is not checked; the count still is.
        if let Some(list) = words.next_if(|w| w.text.starts_with('(') && w.text.ends_with(')')) {
            self.announced = Some(list.parse(|list| parse_list(list.trim_matches(['(', ')'])))?);
        }
        Ok(())
    }

    fn read_fact(&mut self, number: Word, fact: Fact, words: &mut Words) -> Result<(), Error> {
        let id = number.parse(NodeId::parse)?;
        self.first_line.get_or_insert(number.line);
        if self.announced.as_ref().is_some_and(|announced| !holds(announced, id)) {
            return Err(number.error(format!("node {id} is not among the available nodes")));
        }
        let node = self.nodes.entry(id).or_insert_with(|| Node::new(id));
        let earlier = (node.cpus.clone(), node.memory);
        match fact {
            Fact::Cpus => node.cpus = read_cpus(number.line, words)?,
            Fact::Size => node.memory = read_size(words)?,
            Fact::Free => node.free = read_size(words)?,
        }
        // A reply may quote a line again, but must not contradict it.
        match self.lines.insert((id, fact), number.line) {
            Some(line) if (&earlier.0, earlier.1) != (&node.cpus, node.memory) => {
                Err(number.error(format!("node {id} was described otherwise on line {line}")))
            }
            _ => Ok(()),
        }
    }

    fn read_distances(&mut self, words: &mut Words) -> Result<(), Error> {
        self.check_complete()?;
        let corner = words.require("the table of distances")?;
        if !corner.is("node") {
            return Err(corner.unexpected("`node` and the columns of the distance table"));
        }
        let ids: Vec<_> = self.nodes.keys().copied().collect();
        for id in &ids {
            expect(words, &id.to_string(), "the column")?;
        }
        for (id, node) in &mut self.nodes {
            expect(words, &format!("{id}:"), "the row")?;
            let row = ids.iter().map(|&to| {
                Ok((to, words.require("the last of the distances")?.parse(text::distance)?))
            });
            node.distances = row.collect::<Result<_, Error>>()?;
        }
        Ok(())
    }

    fn check_complete(&self) -> Result<(), Error> {
        let incomplete = |message: String, line| Err(Error::invalid(message).on_line(line));
        let (first_line, found) = (self.first_line.unwrap_or(1), self.nodes.len());
        if let Some(count) = self.announced_count.filter(|&count| count != found as u64) {
            let message = format!(
                "{count} {} available, but the text describes {found}",
                if count == 1 { "node is" } else { "nodes are" }
            );
            return incomplete(message + "; paste the whole output", first_line);
        }
        // Sizes may have been filtered out altogether, but one that is missing was cut off.
        let has_sizes = self.lines.keys().any(|&(_, fact)| fact == Fact::Size);
        for (&(id, _), &line) in &self.lines {
            for (label, fact) in &FACTS[..1 + usize::from(has_sizes)] {
                if !self.lines.contains_key(&(id, *fact)) {
                    return incomplete(format!("`node {id} {label}` is missing"), line);
                }
            }
        }
        Ok(())
    }

    /// The nodes, which must agree with those of any `earlier` output in the same text.
    fn finish(self, earlier: Option<Vec<Node>>) -> Result<Option<Vec<Node>>, Error> {
        let Some(line) = self.first_line else { return Ok(earlier) };
        self.check_complete()?;
        let nodes: Vec<_> = self.nodes.into_values().collect();
        let lasting = |node: &Node| Node { free: None, ..node.clone() };
        let problem = if nodes.iter().all(|node| node.cpus.is_empty()) {
            "no node has a CPU"
        } else if earlier.is_some_and(|e| !e.iter().map(lasting).eq(nodes.iter().map(lasting))) {
            "a second, different machine starts here; keep only one"
        } else {
            return Ok(Some(nodes));
        };
        Err(Error::invalid(problem).on_line(line))
    }
}

/// Reads `0 1 2 3`, or the `0-3, 8-11 (8)` of `--cpu-compress`, over any number of lines.
fn read_cpus(mut line: usize, words: &mut Words) -> Result<Vec<CpuId>, Error> {
    let mut list = String::new();
    while let Some(word) = words.next_if(Word::is_numeric) {
        word.parse(|range| {
            // Checked by its ends alone here, where the line is known.
            let mut ends = range.split([',', '-', '–']).filter(|end| !end.is_empty());
            list.extend([range, " "]);
            ends.try_for_each(|end| CpuId::parse(end).map(drop))
        })?;
        line = word.line;
    }
    words.next_if(|word| word.text.starts_with('(') && word.text.ends_with(')'));
    // Anything else on the line, such as `...`, means that CPUs were left out.
    if let Some(word) = words.next_if(|word| word.line == line && !word.is("node")) {
        return Err(word.unexpected("a CPU number"));
    }
    parse_list(&list).map_err(|error| error.on_line(line))
}

fn read_size(words: &mut Words) -> Result<Option<u64>, Error> {
    let amount = words.require("the node's size")?;
    // `<not available>`, which loses its bracket if wrapping puts it first on a line.
    if amount.is("<not") || amount.is("not") {
        return Ok(None);
    }
    if !amount.is_numeric() {
        return Err(amount.unexpected("a size in MB"));
    }
    let unit = words.require("the size's `MB`")?;
    if !unit.is("MB") {
        return Err(amount.error("expected a whole number and `MB` after `size:` or `free:`"));
    }
    amount.parse(|amount| text::bytes(amount, 20)).map(Some)
}

fn expect(words: &mut Words, label: &str, what: &str) -> Result<(), Error> {
    let wanted = format!("{what} `{label}` of the distance table");
    let word = words.require(&wanted)?;
    if word.is(label) { Ok(()) } else { Err(word.unexpected(&wanted)) }
}
