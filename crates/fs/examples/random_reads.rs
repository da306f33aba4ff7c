//! Direct random 8 KiB reads at depth 32 through each engine, to set beside
//! `fio --name=r --filename=FILE --readonly --direct=1 --rw=randread --bs=8k --ioengine=io_uring --iodepth=32`.

use std::io::{self, IoSliceMut};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use numapool_fs::{EngineChoice, FileEngine, FileStore, OpenOptions};
use numapool_ids::NodeRank;
use numapool_store::{BoxError, Engine, Operation, Store, Transfer};

const PAGE: usize = 8192;
const DEPTH: usize = 32;
const RUN: Duration = Duration::from_secs(2);

#[repr(align(4096))]
struct Page([u8; PAGE]);

struct Read {
    file: Arc<FileStore>,
    offset: u64,
    page: Box<Page>,
    done: mpsc::Sender<(Box<Page>, io::Result<usize>)>,
}

impl Transfer for Read {
    fn operation(&mut self) -> Operation<'_> {
        Operation::read(&*self.file, self.offset, vec![IoSliceMut::new(&mut self.page.0)])
    }

    fn finish(self: Box<Self>, result: io::Result<usize>) {
        let _ = self.done.send((self.page, result));
    }
}

fn main() -> Result<(), BoxError> {
    let path = std::env::args_os().nth(1).ok_or("usage: random_reads FILE")?;
    let file = Arc::new(OpenOptions::new().read_only(true).direct(PAGE).open(path)?);
    let last =
        (file.size()? / PAGE as u64).checked_sub(1).ok_or("the file is shorter than a page")?;
    for choice in [EngineChoice::Auto, EngineChoice::Threads] {
        let engine = FileEngine::new(choice, 1, |_| {})?;
        let (done, finished) = mpsc::channel();
        let submit = |page| {
            let offset = fastrand::u64(..=last) * PAGE as u64;
            let read = Read { file: Arc::clone(&file), offset, page, done: done.clone() };
            engine.submit(NodeRank::new(0), Box::new(read));
        };
        let (start, mut reads) = (Instant::now(), 0_u32);
        (0..DEPTH).for_each(|_| submit(Box::new(Page([0; PAGE]))));
        while start.elapsed() < RUN {
            let (page, result) = finished.recv()?;
            result?;
            reads += 1;
            submit(page);
        }
        println!(
            "{}: {:.0} reads a second",
            engine.kind(),
            f64::from(reads) / start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}
