//! Runs a program under QEMU, and writes the perf.data that a core with a trace unit would.
//!
//! The plugin puts each thread's blocks in the [`channel`]. [`threads`] reads them, [`flow`] works
//! out branches and exceptions, [`machine`] filters and encodes, and [`recording`] writes.

#[allow(dead_code, reason = "the plugin uses the rest")]
mod channel;
mod code;
mod flow;
mod images;
mod machine;
mod qemu;
mod recording;
mod space;
mod threads;
mod view;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cstrace_encode::etm4::{Config, Version};
use nix::sys::signal::Signal::{self, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, SIGUSR2};

use super::output::Output;
use super::process::{self, Signals};
use super::regions::Filters;
use super::{At, shell_line};
use crate::error::refuse_if;
use crate::{Emulator, Error, Outcome, Recorder, Result, Security, Wishes};
use code::Code;
use machine::Machine;
use qemu::Qemu;
use recording::Recording;
use threads::{Damaged, Threads};

/// Linux's trace IDs of `0x10 + 2 * cpu` run out here.
const CPUS: u32 = 48;

/// A recording under QEMU.
pub struct Emulation {
    wishes: Wishes,
    qemu: Qemu,
    filters: Filters,
    cpus: Vec<(u32, Config)>,
    /// Whether the sink is a TRBE, which stores bare streams, and not an ETR.
    is_raw: bool,
}

impl Emulation {
    pub fn new(wishes: &Wishes, emulator: &Emulator) -> Result<Self> {
        check(wishes)?;
        let is_raw = match (wishes.sink.as_deref(), emulator.ete) {
            (None, ete) => ete,
            (Some("trbe"), true) => true,
            (Some("tmc_etr0"), _) => false,
            (Some(name), _) => {
                let reason = format!("the emulated machine has no sink called {name}");
                return Err(Error::refused(
                    reason,
                    "it has tmc_etr0, and with --emulate=ete, trbe",
                ));
            }
        };
        let qemu = Qemu::find(emulator, process::find(&wishes.command[0])?)?;
        let filters = Filters::resolve(wishes, Some(&qemu.program), &qemu.sysroot)?;
        let base = if emulator.ete {
            Config::ETE
        } else {
            Config { version: Version::Etm4(4), ..Config::ETM4 }
        };
        let config = Config {
            sync_period: wishes.sync_period.or(base.sync_period),
            return_stack: !wishes.no_return_stack && !wishes.branch_broadcast,
            branch_broadcast: wishes.branch_broadcast,
            cycle_threshold: wishes.cycle_threshold,
            timestamps: wishes.timestamps != Some(false),
            context_id: wishes.context_id != Some(false),
            sync_waits_for_atom: true,
            ..base
        };
        let numbers = wishes.cpus.as_ref().map_or(vec![0], |cpus| cpus.0.iter().copied().collect());
        let cpus = numbers
            .into_iter()
            .map(|cpu| (cpu, Config { trace_id: 0x10 + 2 * cpu as u8, ..config }));
        let (wishes, cpus) = (wishes.clone(), cpus.collect());
        Ok(Self { wishes, qemu, filters, cpus, is_raw })
    }

    /// Traces until QEMU ends.
    fn follow(
        &self,
        child: &mut Child,
        threads: &mut Threads,
        signals: &mut Signals,
    ) -> Result<ExitStatus> {
        const REAP_PERIOD: Duration = Duration::from_millis(50);
        let damaged = |Damaged| Error::file(&self.qemu.program, "wrote over the emulator's memory");
        let (mut reaped, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            if let Some(status) = child.try_wait().at(&self.qemu.path)? {
                let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
                let has_crashed =
                    matches!(signal, Some(SIGILL | SIGTRAP | SIGBUS | SIGFPE | SIGSEGV));
                threads.reap(has_crashed.then_some(child.id())).map_err(damaged)?;
                return Ok(status);
            }
            // Reading in large steps keeps both sides off each other's cache lines.
            if threads.read().map_err(damaged)? < channel::RING as u64 / 16 {
                pause = (pause + Duration::from_micros(50)).min(process::POLL);
                std::thread::sleep(pause);
            } else {
                pause = Duration::ZERO;
            }
            if reaped.elapsed() > REAP_PERIOD {
                threads.reap(None).map_err(damaged)?;
                reaped = Instant::now();
            }
            signals.forward(child.id(), |signal| {
                let takes_snapshot = signal == SIGUSR2 && self.wishes.snapshot;
                takes_snapshot.then(|| threads.machine.snapshot()).is_some()
            });
            threads.machine.flush()?;
        }
    }
}

impl Recorder for Emulation {
    fn describe(&self, _output: &Path) -> Result<Vec<String>> {
        Ok(vec![shell_line(self.qemu.words(&self.wishes.command, "CSTRACE_PLUGIN"))])
    }

    fn notes(&self) -> &[String] {
        &[]
    }

    fn record(&self, output: &Path) -> Result<Outcome> {
        let Self { wishes, qemu, .. } = self;
        let signals = &mut Signals::catch()?;
        let draft = Output::new(output, Some(&qemu.program))?;
        let recording = Recording::create(&draft.draft(), output, self)?;
        let (mut child, link) = qemu.spawn(&wishes.command)?;
        let channel = link.channel();
        let name = qemu.program.file_name().unwrap_or_default().to_string_lossy();
        let mut threads = Threads::new(
            channel,
            Code::new(channel, &self.filters, qemu.aarch64),
            Machine::new(wishes, &self.cpus, qemu.aarch64, recording),
            name[..name.floor_char_boundary(15)].to_owned(),
        );
        let status = self.follow(&mut child, &mut threads, signals).inspect_err(|_| {
            // The failure to report is the recording's.
            let _ = (child.kill(), child.wait());
        })?;
        // A signal can end QEMU before it has come to the plugin.
        if channel.connected.load(Relaxed) == 0 && status.signal().is_none() {
            return Err(Error::file(
                &qemu.path,
                format!("did not load the plugin: {}", qemu::INSTALL),
            ));
        }
        if channel.slots_used.load(Relaxed) == 0 {
            return Err(Error::file(&qemu.program, format!("did not start under QEMU ({status})")));
        }
        let losses = [
            (
                threads.any_alive(),
                "processes outlived the command, and the rest of their run is not traced",
            ),
            (threads.has_lost_exec, "a process called exec, and what it ran then is not traced"),
            (
                channel.overflowed.load(Relaxed) != 0,
                "there were too many threads or too much code to trace all",
            ),
        ];
        let mut warnings = Vec::from_iter(threads.machine.finish()?);
        warnings.extend(losses.into_iter().filter(|loss| loss.0).map(|loss| loss.1.to_owned()));
        draft.publish()?;
        Ok(Outcome { exit_code: process::exit_code(status), warnings })
    }
}

/// Refuses what only a real machine has.
fn check(wishes: &Wishes) -> Result<()> {
    let unmet = [
        (wishes.pid.is_some() || wishes.all, "runs only the command that it is given"),
        (wishes.kernel, "has no kernel to trace"),
        (wishes.security != Security::NonSecure, "has no Secure state"),
        (wishes.vmid.is_some(), "has no virtual machines"),
    ];
    unmet.into_iter().try_for_each(|(unmet, what)| {
        refuse_if(
            unmet,
            format!("the emulator {what}"),
            "leave that option out, or record on hardware",
        )
    })?;
    refuse_if(
        wishes.cpus.as_ref().is_some_and(|cpus| cpus.0.last() >= Some(&CPUS)),
        format!("the emulated machine has {CPUS} CPUs"),
        format!("choose from --cpu 0-{}", CPUS - 1),
    )
}
