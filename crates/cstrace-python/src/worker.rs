//! Runs a decode on a thread of its own, which never needs the interpreter.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use cstrace::Error;
use cstrace::capture::Stop;
use pyo3::prelude::*;

use crate::errors::raise;

/// How long Ctrl-C can go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(20);
/// How many items a worker can be ahead of its reader. With more, batches leave the cache.
const AHEAD: usize = 2;

/// What a worker gives: any number of items, and then its result.
pub enum Message<T, R> {
    Item(T),
    End(Result<R, Error>),
}

/// Hands on an item. It fails once the reader has gone.
pub type Give<'s, T> = &'s (dyn Fn(T) -> Result<(), Error> + Sync);

/// A running decode. Dropping this stops it.
pub struct Worker<T, R> {
    path: PathBuf,
    /// `None` after a stop. The lock is never taken: it only lets Python share this.
    messages: Option<Mutex<Receiver<Message<T, R>>>>,
    stop: Stop,
}

impl<T: Send + 'static, R: Send + 'static> Worker<T, R> {
    /// Starts `work` on the capture at `path`.
    pub fn start(
        path: &Path,
        work: impl FnOnce(Give<'_, T>) -> Result<R, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let ((sender, messages), stop) = (sync_channel(AHEAD), Stop::default());
        let (name, own_stop) = (path.to_owned(), stop.clone());
        let body = move || {
            let give = |item| {
                own_stop.check(&name)?;
                sender.send(Message::Item(item)).map_err(|_| stopped(&name))
            };
            let result = own_stop.during(|| work(&give));
            // Nobody is left to tell if this fails.
            let _ = sender.send(Message::End(result));
        };
        // The stack of a main thread, which is what the command decodes on.
        let thread = std::thread::Builder::new().name("cstrace".to_owned()).stack_size(8 << 20);
        thread.spawn(body).map_err(|error| Error::new(path, error))?;
        Ok(Self { path: path.to_owned(), messages: Some(Mutex::new(messages)), stop })
    }

    /// The next message, if it comes within `time`.
    pub fn poll(&mut self, time: Duration) -> Option<Message<T, R>> {
        let Some(messages) = &mut self.messages else {
            return Some(Message::End(Err(stopped(&self.path))));
        };
        match messages.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(time) {
            Ok(message) => Some(message),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Message::End(Err(Error::new(
                &self.path,
                "the decoder panicked, which is a bug",
            )))),
        }
    }

    /// Waits for the next message without the GIL. A signal handler that raises stops the decode.
    pub fn wait(&mut self, py: Python<'_>) -> PyResult<Message<T, R>> {
        // Giving up the GIL for nothing can cost a whole switch interval.
        let mut message = self.poll(Duration::ZERO);
        loop {
            py.check_signals().inspect_err(|_| self.stop())?;
            match message {
                Some(message) => return Ok(message),
                None => message = py.detach(|| self.poll(PATIENCE)),
            }
        }
    }
}

impl<T, R> Worker<T, R> {
    fn stop(&mut self) {
        self.stop.request();
        self.messages = None;
    }
}

impl<T, R> Drop for Worker<T, R> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn stopped(path: &Path) -> Error {
    Error::new(path, "decoding was stopped")
}

/// Runs `work` on a worker, and waits for its result.
pub fn run<R: Send + 'static>(
    py: Python<'_>,
    path: &Path,
    work: impl FnOnce() -> Result<R, Error> + Send + 'static,
) -> PyResult<R> {
    let mut worker =
        Worker::<std::convert::Infallible, R>::start(path, |_| work()).map_err(raise)?;
    let Message::End(result) = worker.wait(py)?;
    result.map_err(raise)
}
