//! Which threads there were, and when each CPU ran them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::header::Flag;
use super::record::{Records, Switch};
use super::side_band::SideBandKind;
use crate::code::Window;

/// A thread at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread<'a> {
    /// Its process, unless no record names the thread.
    pub pid: Option<u32>,
    /// Its ID.
    pub tid: u32,
    /// Its name then.
    pub comm: Option<&'a str>,
    /// Whether it was running a guest's kernel.
    pub in_guest: bool,
}

/// What a thread ID means from some time on.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    from: u64,
    pub pid: u32,
    pub comm: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) struct Threads(FxHashMap<u32, Vec<Identity>>);

impl Threads {
    /// The side band must be in order.
    pub fn new(records: &Records) -> Self {
        let idle = Identity { from: 0, pid: 0, comm: Some("swapper".into()) };
        let mut threads = FxHashMap::from_iter([(0, vec![idle])]);
        for record in &records.side_band {
            let name = |tid| threads.get(tid).and_then(|past| past.last()?.comm.clone());
            let (pid, tid, comm) = match &record.kind {
                SideBandKind::Comm { pid, tid, name, .. } => {
                    (*pid, *tid, Some(name.as_str().into()))
                }
                SideBandKind::Fork(task) => (task.pid, task.tid, name(&task.parent_tid)),
                SideBandKind::Mmap(mmap) if !threads.contains_key(&mmap.tid) => {
                    (mmap.pid, mmap.tid, None)
                }
                SideBandKind::Exit(task) if !threads.contains_key(&task.tid) => {
                    (task.pid, task.tid, None)
                }
                _ => continue,
            };
            let from = records.ticks.of(record.stamp);
            threads.entry(tid).or_default().push(Identity { from, pid, comm });
        }
        for (&tid, &pid) in &records.processes {
            threads.entry(tid).or_insert_with(|| vec![Identity { from: 0, pid, comm: None }]);
        }
        Self(threads)
    }

    /// All that `tid` meant during `window`, oldest first.
    pub fn during(&self, tid: u32, window: Window) -> &[Identity] {
        self.0.get(&tid).map_or(&[], |past| &past[window.select(past, |identity| identity.from)])
    }

    /// The times at which any ID changed its meaning.
    pub fn changes(&self) -> impl Iterator<Item = u64> {
        self.0.values().flat_map(|past| &past[1..]).map(|identity| identity.from)
    }
}

/// Who ran on one CPU.
#[derive(Debug)]
pub(super) struct Schedule {
    /// From each time on, the thread. `None` is one that is not traced.
    turns: Vec<(u64, Option<u32>)>,
    /// Where the latest search ended. The next is seldom far away, and a full one misses the cache.
    hint: AtomicUsize,
}

impl Schedule {
    /// The schedule of each CPU that the records tell of.
    pub fn of_cpus(records: &Records) -> FxHashMap<u32, Self> {
        let tick = |switch: &Switch| records.ticks.of(switch.stamp);
        let mut by_cpu = FxHashMap::<u32, Vec<Switch>>::default();
        let mut add = |switch: Switch| by_cpu.entry(switch.cpu).or_default().push(switch);
        records.switches.iter().copied().for_each(&mut add);
        if follows_tasks(records) {
            // Such trace starts as a thread comes in, and is drained as it goes out.
            records.starts.iter().copied().for_each(&mut add);
            for aux in records.fragments.iter().filter(|_| records.switches.is_empty()) {
                aux.cpu
                    .into_iter()
                    .for_each(|cpu| add(Switch { stamp: aux.stamp, cpu, from: aux.tid, to: None }));
            }
        }
        let schedule = |(cpu, mut switches): (u32, Vec<Switch>)| {
            switches.sort_by_key(tick);
            let mut turns = vec![(0, None)];
            for switch in switches {
                let (_, running) = turns.last_mut().expect("it starts with one");
                *running = running.or(switch.from);
                if *running != switch.to {
                    turns.push((tick(&switch), switch.to));
                }
            }
            (cpu, Self { turns, hint: AtomicUsize::new(0) })
        };
        by_cpu.into_iter().map(schedule).collect()
    }

    /// The thread that ran during `window`, if only one did.
    pub fn sole_thread(&self, window: Window) -> Option<u32> {
        const MOST_TURNS: usize = 1024;
        // Trace runs on a little after the record of a switch out, so look one turn back.
        let turns = window.select_by(self.turns.len(), |time| self.turns_by(time));
        let during =
            Some(&self.turns[turns.clone()]).filter(|during| during.len() <= MOST_TURNS)?;
        let mut threads = during.iter().filter_map(|(_, thread)| *thread);
        let first = threads.next().or_else(|| self.turns[turns.start.checked_sub(1)?].1)?;
        threads.all(|other| other == first).then_some(first)
    }

    /// How many turns had begun by `time`.
    pub fn turns_by(&self, time: u64) -> usize {
        const NEAR: usize = 8;
        let has_begun = |(from, _): &(u64, Option<u32>)| *from <= time;
        let first = self.hint.load(Relaxed).saturating_sub(NEAR);
        let near = &self.turns[first..self.turns.len().min(first + 2 * NEAR)];
        match near.partition_point(has_begun) {
            begun if begun != 0 && begun != near.len() => first + begun,
            _ => {
                let begun = self.turns.partition_point(has_begun);
                self.hint.store(begun, Relaxed);
                begun
            }
        }
    }
}

/// Whether tracing followed certain tasks, and not all that a CPU ran.
fn follows_tasks(records: &Records) -> bool {
    if let Some(switch) = records.switches.first() {
        return switch.from.is_none() || switch.to.is_none();
    }
    let mut processes = records.side_band.iter().filter_map(|record| match &record.kind {
        SideBandKind::Mmap(mmap) if mmap.pid != u32::MAX => Some(mmap.pid),
        _ => None,
    });
    let header = &records.header;
    header.events.iter().any(|event| header.has(event, Flag::EnableOnExec))
        || processes.next().is_some_and(|first| processes.all(|other| other == first))
}
