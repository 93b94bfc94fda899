//! Formats batches on other threads, and writes them in order.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;

use super::batch::{Batch, Style};

/// One thread decodes and writes, and cannot keep more than this busy.
const MOST_WORKERS: usize = 4;

/// How many batches a worker can have.
const DEPTH: usize = 4;

struct Worker<'a> {
    to: Sender<Batch<'a>>,
    from: Receiver<Batch<'a>>,
}

pub(super) struct Pipeline<'a, 'o, S> {
    out: &'o mut dyn Write,
    /// Formats on this thread if there are no workers.
    style: S,
    /// They take batches in turn.
    workers: Vec<Worker<'a>>,
    sent: usize,
    written: usize,
}

impl<'a, 'o, S: Style<'a> + Send> Pipeline<'a, 'o, S> {
    pub fn new<'scope>(
        scope: &'scope Scope<'scope, '_>,
        threads: usize,
        new_style: impl Fn() -> S,
        out: &'o mut dyn Write,
    ) -> Self
    where
        'a: 'scope,
        S: 'scope,
    {
        let start = |_| {
            let ((to, input), (output, from)) = (channel::<Batch<'a>>(), channel());
            let mut style = new_style();
            scope.spawn(move || {
                input.iter().try_for_each(|mut batch| {
                    batch.format(&mut style);
                    output.send(batch).ok()
                })
            });
            Worker { to, from }
        };
        let workers = (1..threads).take(MOST_WORKERS).map(start).collect();
        Self { out, style: new_style(), workers, sent: 0, written: 0 }
    }

    /// Prints `batch` sooner or later, and leaves an empty one.
    pub fn send(&mut self, batch: &mut Batch<'a>) -> io::Result<()> {
        if self.workers.is_empty() {
            batch.format(&mut self.style);
            return self.out.write_all(&batch.text);
        }
        let is_busy = self.sent - self.written == DEPTH * self.workers.len();
        let mut parcel = if is_busy { self.write_oldest()? } else { Batch::default() };
        // A worker's cache holds the parcel. One copy takes it back far faster than many small
        // stores, where the two cores share no cache.
        parcel.append(batch);
        self.workers[self.sent % self.workers.len()].to.send(parcel).map_err(|_| stopped())?;
        self.sent += 1;
        Ok(())
    }

    /// Prints all that was sent.
    pub fn finish(&mut self) -> io::Result<()> {
        (self.written..self.sent).try_for_each(|_| self.write_oldest().map(drop))
    }

    /// Prints all that was sent, for someone who is watching.
    pub fn flush(&mut self) -> io::Result<()> {
        self.finish()?;
        self.out.flush()
    }

    fn write_oldest(&mut self) -> io::Result<Batch<'a>> {
        let worker = &self.workers[self.written % self.workers.len()];
        let batch = worker.from.recv().map_err(|_| stopped())?;
        self.written += 1;
        self.out.write_all(&batch.text).map(|()| batch)
    }
}

/// The worker's own panic follows, at the end of the scope.
fn stopped() -> io::Error {
    io::Error::other("a formatting thread stopped")
}
