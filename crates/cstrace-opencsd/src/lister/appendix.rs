//! What one listing adds to a log file, which is taken back unless it is whole.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use cstrace_capture::lock;

/// Those in regular files that are not whole yet, by their numbers.
static UNFINISHED: Mutex<BTreeMap<u64, Added>> = Mutex::new(BTreeMap::new());

fn unfinished() -> MutexGuard<'static, BTreeMap<u64, Added>> {
    lock(&UNFINISHED)
}

/// Takes back what each running [`list`](super::list) has added to its log file, and then calls
/// `end`, before which none can add more. This is for a program that a signal is about to end.
///
/// `cstrace::output::abandon_all` does this too, and either can be called inside the other.
pub fn abandon_logs(end: impl FnOnce()) {
    thread_local!(static IS_INSIDE: RefCell<()> = const { RefCell::new(()) });
    IS_INSIDE.with(|is_inside| {
        let outermost = is_inside.try_borrow_mut().map(|mark| (mark, unfinished()));
        outermost.iter().flat_map(|(_, logs)| logs.values()).for_each(Added::take_back);
        end();
    });
}

struct Added {
    file: Arc<File>,
    /// The file's path, if it did not exist before.
    made: Option<PathBuf>,
    start: u64,
    len: u64,
}

impl Added {
    fn take_back(&self) {
        // What another program has added meanwhile must not be lost.
        if self.file.metadata().is_ok_and(|now| now.len() == self.start + self.len) {
            _ = self.file.set_len(self.start);
            self.made.iter().for_each(|path| _ = fs::remove_file(path));
        }
    }
}

/// Appends to a file. Unless it is [kept](Self::keep), dropping it leaves the file as it was.
pub(super) struct Appendix {
    file: Arc<File>,
    /// `None` for a pipe or a device, which can block and cannot be cut back.
    number: Option<u64>,
}

impl Appendix {
    pub fn open(path: &Path) -> io::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let open = || File::options().create(true).append(true).open(path).map(Arc::new);
        if path.metadata().is_ok_and(|old| !old.is_file()) {
            return Ok(Self { file: open()?, number: None });
        }
        let mut unfinished = unfinished();
        let made = path.symlink_metadata().is_err().then(|| path.to_owned());
        let (file, number) = (open()?, NEXT.fetch_add(1, Ordering::Relaxed));
        let start = file.metadata()?.len();
        unfinished.insert(number, Added { file: file.clone(), made, start, len: 0 });
        Ok(Self { file, number: Some(number) })
    }

    pub fn keep(&mut self) {
        self.number.take().and_then(|number| unfinished().remove(&number));
    }
}

impl Write for Appendix {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(number) = self.number else { return self.file.write(bytes) };
        let mut unfinished = unfinished();
        let len = self.file.write(bytes)?;
        unfinished.entry(number).and_modify(|added| added.len += len as u64);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Appendix {
    fn drop(&mut self) {
        let mut unfinished = unfinished();
        self.number.and_then(|number| unfinished.remove(&number)).inspect(Added::take_back);
    }
}
