//! Starts the workers.

use std::io;
use std::panic::resume_unwind;
use std::thread::{Builder, scope, yield_now};

/// Runs `work` on each of so many threads, of which the caller is one.
pub(super) fn run<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> io::Result<Vec<T>> {
    let home = cpu::current();
    let work_elsewhere = || {
        home.into_iter().for_each(cpu::leave);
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
    use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity};
    use nix::unistd::Pid;

    const THIS_THREAD: Pid = Pid::from_raw(0);

    pub fn current() -> Option<usize> {
        sched_getcpu().ok()
    }

    /// Moves this thread off `cpu` if it is there and may run elsewhere. It is free to return.
    pub fn leave(cpu: usize) {
        if current() == Some(cpu)
            && let Ok(allowed) = sched_getaffinity(THIS_THREAD)
        {
            let mut others = allowed;
            _ = others
                .unset(cpu)
                .and_then(|()| sched_setaffinity(THIS_THREAD, &others))
                .and_then(|()| sched_setaffinity(THIS_THREAD, &allowed));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod cpu {
    pub fn current() -> Option<usize> {
        None
    }

    pub fn leave(_: usize) {}
}
