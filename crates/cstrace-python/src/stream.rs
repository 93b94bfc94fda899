//! One pass over a table or over events, and the losses that it ends with.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cstrace::Error;
use cstrace::analysis::Loss;
use pyo3::prelude::*;

use crate::errors::{raise, warn};
use crate::worker::{Give, Message, Worker};

/// How a pass ended.
#[derive(Default)]
pub struct Ending {
    pub losses: Vec<Loss>,
    /// What the user must be told.
    pub warning: Option<String>,
}

type Work<T> = dyn Fn(Give<'_, T>) -> Result<Ending, Error> + Send + Sync;

/// Items that can be read any number of times.
pub struct Source<T> {
    path: PathBuf,
    work: Box<Work<T>>,
    losses: OnceLock<Vec<Loss>>,
}

impl<T> Source<T> {
    pub fn new(
        path: PathBuf,
        work: impl Fn(Give<'_, T>) -> Result<Ending, Error> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { path, work: Box::new(work), losses: OnceLock::new() })
    }

    /// A list of `cstrace.Loss`, once a pass has reached the end.
    pub fn losses<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let convert = |losses| {
            let text = serde_json::to_string(losses).expect("a loss is plain data");
            py.import("cstrace._records")?.call_method1("parse_losses", (text,))
        };
        self.losses.get().map(convert).transpose()
    }
}

/// What comes next in a pass.
pub enum Step<T> {
    Item(T),
    /// With the warning, the first time.
    End(Option<String>),
    /// Again and again, so that a failed pass never seems whole.
    Failed(Error),
}

enum State<T> {
    Unstarted,
    Running(Worker<T, Ending>),
    Ended,
    Failed(Error),
}

/// A pass, which starts when its first item is wanted.
pub struct Pass<T> {
    pub source: Arc<Source<T>>,
    state: State<T>,
}

impl<T: Send + 'static> Pass<T> {
    pub fn new(source: &Arc<Source<T>>) -> Self {
        Self { source: source.clone(), state: State::Unstarted }
    }

    /// The next step, if it comes within `time`.
    pub fn poll(&mut self, time: Duration) -> Option<Step<T>> {
        self.step(|worker| worker.poll(time).ok_or(())).ok()
    }

    /// The next step, as [`Worker::wait`] waits for it.
    pub fn wait(&mut self, py: Python<'_>) -> PyResult<Step<T>> {
        self.step(|worker| worker.wait(py))
    }

    /// The next item, for an iterator.
    pub fn next(&mut self, py: Python<'_>) -> PyResult<Option<T>> {
        match self.wait(py)? {
            Step::Item(item) => Ok(Some(item)),
            Step::End(warning) => warning.map_or(Ok(()), |text| warn(py, &text)).map(|()| None),
            Step::Failed(error) => Err(raise(error)),
        }
    }

    /// Stops it, as closing a generator does.
    pub fn close(&mut self) {
        self.state = State::Ended;
    }

    fn step<E>(
        &mut self,
        mut receive: impl FnMut(&mut Worker<T, Ending>) -> Result<Message<T, Ending>, E>,
    ) -> Result<Step<T>, E> {
        loop {
            self.state = match &mut self.state {
                State::Unstarted => {
                    let source = self.source.clone();
                    let worker = Worker::start(&self.source.path, move |give| (source.work)(give));
                    worker.map_or_else(State::Failed, State::Running)
                }
                State::Running(worker) => match receive(worker)? {
                    Message::Item(item) => return Ok(Step::Item(item)),
                    Message::End(Ok(Ending { losses, warning })) => {
                        self.source.losses.get_or_init(|| losses);
                        self.state = State::Ended;
                        return Ok(Step::End(warning));
                    }
                    Message::End(Err(error)) => State::Failed(error),
                },
                State::Ended => return Ok(Step::End(None)),
                State::Failed(it) => return Ok(Step::Failed(Error::new(&it.path, &it.cause))),
            };
        }
    }
}
