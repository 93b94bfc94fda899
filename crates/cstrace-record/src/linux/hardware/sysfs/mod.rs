//! Programs trace units through sysfs, and writes what their sinks hold as a snapshot.

mod memory;
mod session;
mod settings;
mod tracee;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cstrace_encode::containers::snapshot::{self, Buffer, Core, Dump, Format};

use super::machine::{self, Device, Machine, Source};
use crate::error::refuse_if;
use crate::linux::maps::{self, Area};
use crate::linux::output::Output;
use crate::linux::process::{self, Signals};
use crate::linux::regions::{Filters, Region};
use crate::linux::{At, shell_line};
use crate::{Error, Outcome, Recorder, Result, Wishes};
use session::{ENABLE_SINK, ENABLE_SOURCE, Session};
use settings::{Settings, hex};
use tracee::{Stop, Tracee};

/// The registers that a decoder needs, and their files.
const REGISTERS: [(&str, &str); 13] = [
    ("TRCCONFIGR", "mgmt/trcconfig"),
    ("TRCTRACEIDR", "mgmt/trctraceid"),
    ("TRCAUTHSTATUS", "mgmt/trcauthstatus"),
    ("TRCDEVARCH", "mgmt/trcdevarch"),
    ("TRCIDR0", "trcidr/trcidr0"),
    ("TRCIDR1", "trcidr/trcidr1"),
    ("TRCIDR2", "trcidr/trcidr2"),
    ("TRCIDR8", "trcidr/trcidr8"),
    ("TRCIDR9", "trcidr/trcidr9"),
    ("TRCIDR10", "trcidr/trcidr10"),
    ("TRCIDR11", "trcidr/trcidr11"),
    ("TRCIDR12", "trcidr/trcidr12"),
    ("TRCIDR13", "trcidr/trcidr13"),
];

/// A sink, and the sources that write to it.
struct Route {
    sink: Device,
    sources: Vec<Source>,
}

/// A recording through sysfs.
pub struct Sysfs {
    wishes: Wishes,
    root: PathBuf,
    traced: Option<PathBuf>,
    filters: Filters,
    settings: Settings,
    routes: Vec<Route>,
    notes: Vec<String>,
}

impl Sysfs {
    pub fn new(wishes: &Wishes, root: &Path) -> Result<Self> {
        let machine = Machine::read(root)?;
        refuse_if(
            wishes.strobe.is_some(),
            "strobing is set up through perf",
            "use --backend perf",
        )?;
        let sources = machine.choose(wishes)?;
        let traced = process::traced_program(wishes)?;
        let filters = Filters::resolve(wishes, traced.as_deref(), root)?;
        let settings = Settings::new(wishes, &machine, &sources, &filters)?;
        let routes = routes(wishes, root, sources)?;

        let names_files = filters.regions().any(|region| region.file.is_some());
        refuse_if(
            names_files && traced.is_none(),
            "a file has addresses only in a process",
            "give a command or --pid, or a range of addresses",
        )?;
        let mut notes = vec!["through sysfs, only the last buffer of trace is kept".to_owned()];
        if let Some(pid) = wishes.pid {
            let areas = maps::read(pid).at(format!("/proc/{pid}/maps"))?;
            refuse_if(
                locate(&filters, &areas).is_none(),
                format!("process {pid} has not loaded all the code that the filters name"),
                "record once it has",
            )?;
        } else if names_files {
            notes.push("tracing begins once the files that the filters name are loaded".into());
        }
        if !wishes.all {
            notes.push("sysfs follows one thread: --all traces the others too".into());
        } else if wishes.traces_user() {
            notes.push("a snapshot holds the code of no process but the command".into());
        }
        let (wishes, root) = (wishes.clone(), root.to_owned());
        Ok(Self { wishes, root, traced, filters, settings, routes, notes })
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.routes.iter().flat_map(|route| &route.sources)
    }

    /// Every write up to the start of tracing.
    fn start_up(
        &self,
        filters: &Filters,
        thread: Option<String>,
    ) -> Vec<(&Device, &'static str, String)> {
        let (mut writes, thread) = (Vec::new(), thread.filter(|_| !self.wishes.all));
        for source in self.sources() {
            let own = self.settings.writes(source, filters, thread.as_deref());
            writes.extend(own.into_iter().map(|(file, value)| (&source.device, file, value)));
        }
        for Route { sink, .. } in &self.routes {
            writes.extend(self.wishes.buffer_size.map(|bytes| (sink, "buffer_size", hex(bytes))));
            writes.push((sink, ENABLE_SINK, "1".into()));
        }
        writes.extend(self.sources().map(|source| (&source.device, ENABLE_SOURCE, "1".into())));
        writes
    }

    /// The filters at the addresses that `pid` gives them, once it has loaded their files.
    fn await_files(
        &self,
        pid: Option<u32>,
        mut tracee: Option<&mut Tracee>,
        signals: &mut Signals,
    ) -> Result<Filters> {
        loop {
            let areas = pid.and_then(|pid| maps::read(pid).ok()).unwrap_or_default();
            if let Some(filters) = locate(&self.filters, &areas) {
                return Ok(filters);
            }
            let stop = tracee.as_mut().map(|tracee| tracee.resume(true, signals)).transpose()?;
            if stop != Some(Stop::Syscall) {
                let program = self.traced.clone().unwrap_or_default();
                return Err(Error::file(
                    program,
                    "ended before it loaded the code that the filters name",
                ));
            }
        }
    }

    /// What a decoder must know of a source, which is true only while it is enabled.
    fn core(&self, source: &Source) -> Result<Core> {
        let config = source.device.number("mgmt/trcconfig").unwrap_or(0) as u32;
        if config & self.settings.config != self.settings.config {
            let cause = format!("dropped some options: TRCCONFIGR is {config:#x}");
            return Err(Error::file(&source.device.folder, cause));
        }
        let value = |file| source.device.number(file).unwrap_or(0) as u32;
        let is_recent = source.is_ete() || source.field("trcidr/trcidr1", 7, 4) >= 4;
        Ok(Core {
            kind: if is_recent { "ARM-AA64" } else { "ARMv8-A" }.into(),
            source_kind: if source.is_ete() { "ETE" } else { "ETM4" }.into(),
            registers: REGISTERS.map(|(name, file)| (name, value(file))).into(),
            dumps: Vec::new(),
        })
    }

    fn save(&self, mut buffers: Vec<Buffer>, code: Vec<Dump>, folder: &Path) -> Result<()> {
        // Readers share one core's memory among all.
        buffers[0].cores[0].dumps = code;
        // It holds what only root or the traced user could read: their code, and where it was.
        fs::DirBuilder::new().mode(0o700).create(folder).at(folder)?;
        for (name, bytes) in snapshot::files(&buffers) {
            fs::write(folder.join(&name), bytes).at(folder.join(name))?;
        }
        self.routes.iter().enumerate().try_for_each(|(index, route)| {
            session::drain(&self.device_file(route), &trace_file(folder, index))
        })
    }

    fn device_file(&self, route: &Route) -> PathBuf {
        self.root.join("dev").join(&route.sink.name)
    }
}

impl Recorder for Sysfs {
    fn describe(&self, output: &Path) -> Result<Vec<String>> {
        let echo = |device: &Device, file: &str, value: &str| {
            format!("echo {value} > {}", shell_line([device.folder.join(file)]))
        };
        let areas = self.wishes.pid.and_then(|pid| maps::read(pid).ok()).unwrap_or_default();
        let located = locate(&self.filters, &areas);
        let mut lines = Vec::from_iter(located.is_none().then(|| {
            "# Places in files are shown as offsets: their addresses come with the run.".to_owned()
        }));
        let thread = self.wishes.pid.map_or("$THREAD_IN_HEX".into(), hex);
        let writes = self.start_up(located.as_ref().unwrap_or(&self.filters), Some(thread));
        lines.extend(writes.iter().map(|(device, file, value)| echo(device, file, value)));
        let command = &self.wishes.command;
        lines.push(if command.is_empty() {
            "# Wait for Ctrl-C.".into()
        } else {
            shell_line(command)
        });
        lines.extend(self.sources().map(|source| echo(&source.device, ENABLE_SOURCE, "0")));
        lines.extend(self.routes.iter().enumerate().map(|(index, route)| {
            shell_line(["cp".into(), self.device_file(route), trace_file(output, index)])
        }));
        lines.extend(self.routes.iter().map(|route| echo(&route.sink, ENABLE_SINK, "0")));
        Ok(lines)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn record(&self, output: &Path) -> Result<Outcome> {
        let Self { wishes, .. } = self;
        let signals = &mut Signals::catch()?;
        let output = Output::new(output, self.traced.as_deref())?;
        let mut code = if wishes.kernel { memory::of_kernel(&self.root)? } else { Vec::new() };
        let spawn = || Tracee::spawn(&wishes.command, wishes.cpus.as_ref());
        let mut tracee = (!wishes.command.is_empty()).then(spawn).transpose()?;
        let pid = tracee.as_ref().map(Tracee::id).or(wishes.pid);
        let filters = self.await_files(pid, tracee.as_mut(), signals)?;
        let user_code =
            || pid.filter(|_| wishes.traces_user()).map_or(Ok(Vec::new()), memory::of_process);
        // A process that is not ours to hold may be gone by the end.
        let first_code = user_code()?;

        let mut session = Session::default();
        for (device, file, value) in self.start_up(&filters, pid.map(hex)) {
            session.write(device, file, &value)?;
        }
        let buffers = self.routes.iter().map(|route| {
            let cores = route.sources.iter().map(|source| self.core(source));
            Ok(Buffer {
                format: Format::Coresight,
                bytes: Vec::new(),
                cores: cores.collect::<Result<_>>()?,
            })
        });
        let buffers = buffers.collect::<Result<_>>()?;

        let mut stop = tracee.as_mut().map(|tracee| tracee.resume(false, signals)).transpose()?;
        while stop.is_none() && !signals.arrived() && pid.is_none_or(process::is_alive) {
            std::thread::sleep(process::POLL);
        }
        session.disable(ENABLE_SOURCE)?;
        code.extend(user_code().ok().filter(|code| !code.is_empty()).unwrap_or(first_code));
        self.save(buffers, code, &output.draft())?;
        output.publish()?;
        session.disable(ENABLE_SINK)?;

        while let (Some(tracee), Some(Stop::Exiting)) = (&mut tracee, stop) {
            stop = Some(tracee.resume(false, signals)?);
        }
        let exit_code = if let Some(Stop::Ended(code)) = stop { code } else { 0 };
        Ok(Outcome { exit_code, warnings: Vec::new() })
    }
}

/// Groups `sources` by the sink that each will use.
fn routes(wishes: &Wishes, root: &Path, sources: Vec<Source>) -> Result<Vec<Route>> {
    let mut routes: Vec<Route> = Vec::new();
    for source in sources {
        let can_be_read = |sink: &Device| root.join("dev").join(&sink.name).exists();
        let Some(sink) = machine::sink_for(&source, wishes, can_be_read).cloned() else {
            let reason = format!("{} has no such sink as sysfs can read", source.device.name);
            return Err(Error::refused(reason, "a TRBE needs --backend perf"));
        };
        // A source writes to the first enabled sink that it finds, which might be another's.
        source.sinks.iter().try_for_each(machine::refuse_if_enabled)?;
        refuse_if(
            wishes.buffer_size.is_some() && !sink.has("buffer_size"),
            format!("the size of {} is fixed", sink.name),
            "leave --buffer-size out, or choose an ETR with --sink",
        )?;
        match routes.iter_mut().find(|route| route.sink == sink) {
            Some(route) => route.sources.push(source),
            None => routes.push(Route { sink, sources: vec![source] }),
        }
    }
    Ok(routes)
}

/// `filters` at run-time addresses, if `areas` map all their files as code.
fn locate(filters: &Filters, areas: &[Area]) -> Option<Filters> {
    let locate_one = |region: &Region| {
        let code = areas.iter().filter(|area| area.executable);
        let mut found =
            code.filter_map(|it| region.within(&it.addresses, it.file.as_deref(), it.offset));
        let range = match region.file {
            None => region.range.clone(),
            Some(_) => {
                found.next().map(|first| first.start..found.next_back().unwrap_or(first).end)?
            }
        };
        Some(Region { file: None, range })
    };
    let all = |regions: &[Region]| regions.iter().map(locate_one).collect::<Option<_>>();
    Some(Filters {
        only: all(&filters.only)?,
        exclude: all(&filters.exclude)?,
        start: all(&filters.start)?,
        stop: all(&filters.stop)?,
    })
}

/// Where the snapshot writer puts the buffer with this index.
fn trace_file(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("trace_{index}.bin"))
}
