//! Starts the workers.

use std::io;
use std::panic::resume_unwind;
use std::thread::{Builder, scope, yield_now};

/// Runs `work` on each of so many threads, of which the caller is one.
pub(super) fn run<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> io::Result<Vec<T>> {
    let home = cpu::current();
    let work_elsewhere = || {
        cpu::leave(home);
        work()
    };
    scope(|scope| {
        let others = (1..threads).map(|_| Builder::new().spawn_scoped(scope, work_elsewhere));
        let others = others.collect::<io::Result<Vec<_>>>()?;
        if !others.is_empty() {
            // A worker that is queued behind this thread must run before it can leave.
            yield_now();
        }
        let own = work();
        let joined = others.into_iter().map(|other| other.join());
        let joined = joined.map(|done| done.unwrap_or_else(|panic| resume_unwind(panic)));
        Ok(joined.chain([own]).collect())
    })
}

/// Linux often starts a thread on its creator's CPU while another is idle, and takes up to 8 ms
/// to move it. That is a quarter of the time of a usual decode.
#[cfg(target_os = "linux")]
mod cpu {
    pub use rustix::thread::sched_getcpu as current;
    use rustix::thread::{sched_getaffinity, sched_setaffinity};

    /// Moves this thread off `cpu` if it is there and may run elsewhere. It is free to return.
    pub fn leave(cpu: usize) {
        if current() == cpu
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(cpu);
            _ = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod cpu {
    pub fn current() -> usize {
        0
    }

    pub fn leave(_: usize) {}
}
