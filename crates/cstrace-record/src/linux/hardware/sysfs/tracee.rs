//! A command under ptrace, which holds it still where its mappings must be read.

use std::ffi::{OsString, c_int};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::linux::At;
use crate::linux::process::{self, Signals};
use crate::{CpuList, Result};

/// Where a command is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Syscall,
    /// It is about to end, and still has its memory.
    Exiting,
    Ended(u8),
}

pub struct Tracee {
    pid: Pid,
    name: OsString,
    has_ended: bool,
}

impl Tracee {
    /// Starts `command` on `cpus`, and holds it before its first instruction.
    pub fn spawn(command: &[OsString], cpus: Option<&CpuList>) -> Result<Self> {
        let name = command[0].clone();
        let mut process = Command::new(&name);
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            process.pre_exec(|| Ok(ptrace::traceme()?));
        }
        let pid = Pid::from_raw(process.args(&command[1..]).spawn().at(&name)?.id().cast_signed());
        let tracee = Self { pid, name, has_ended: false };
        tracee.set_up(cpus).at(&tracee.name)?;
        Ok(tracee)
    }

    fn set_up(&self, cpus: Option<&CpuList>) -> nix::Result<()> {
        waitpid(self.pid, None)?;
        let options = Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::setoptions(self.pid, options)?;
        let Some(cpus) = cpus else { return Ok(()) };
        let mut set = CpuSet::new();
        cpus.0.iter().try_for_each(|&cpu| set.set(cpu as usize))?;
        sched_setaffinity(self.pid, &set)
    }

    pub fn id(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    /// Lets it run to its next stop, which is a system call only if `to_syscall`.
    pub fn resume(&mut self, to_syscall: bool, signals: &mut Signals) -> Result<Stop> {
        const AT_SYSCALL: c_int = libc::SIGTRAP | 0x80;
        let mut signal = 0;
        loop {
            self.restart(to_syscall, signal);
            let status = loop {
                match self.poll().at(&self.name)? {
                    Some(status) => break status,
                    None => std::thread::sleep(process::POLL / 8),
                }
                signals.forward(self.id(), |_| false);
            };
            let event = status.into_raw() >> 16;
            signal = match (status.stopped_signal(), event) {
                (Some(AT_SYSCALL), _) => return Ok(Stop::Syscall),
                (Some(_), libc::PTRACE_EVENT_EXIT) => return Ok(Stop::Exiting),
                (Some(signal), 0) => signal,
                (Some(_), _) => 0,
                (None, _) => {
                    self.has_ended = true;
                    return Ok(Stop::Ended(process::exit_code(status)));
                }
            };
        }
    }
}

/// nix's forms of these calls cannot express a real-time signal.
#[allow(unsafe_code)]
impl Tracee {
    /// Delivers `signal` unless it is 0. This fails only if the command was killed, which
    /// [`Self::poll`] reports.
    fn restart(&self, to_syscall: bool, signal: c_int) {
        let request = if to_syscall { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
        // SAFETY: these requests follow no pointer.
        unsafe { libc::ptrace(request, self.pid.as_raw(), 0usize, signal as usize) };
    }

    /// `None` while it runs.
    fn poll(&self) -> nix::Result<Option<ExitStatus>> {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let changed = unsafe { libc::waitpid(self.pid.as_raw(), &mut status, libc::WNOHANG) };
        Ok((Errno::result(changed)? != 0).then(|| ExitStatus::from_raw(status)))
    }
}

impl Drop for Tracee {
    /// A command that cannot be traced should not run on.
    fn drop(&mut self) {
        if !self.has_ended && kill(self.pid, Signal::SIGKILL).is_ok() {
            let _ = ptrace::detach(self.pid, None);
            while let Ok(WaitStatus::PtraceEvent(..)) = waitpid(self.pid, None) {
                let _ = ptrace::detach(self.pid, None);
            }
        }
    }
}
