//! A path moved into A32 or T32 code, which ETMv3 and PTM can trace too.

use std::collections::BTreeMap;

use cstrace::encode::containers::snapshot::Dump;
use cstrace::encode::program::{Assembler, Program};
use cstrace::encode::{Context, Isa, Location, Step, Waypoint, WaypointKind, etm3};

use crate::paths::Path;

/// Between places that matter, so that every branch stays within reach.
const MOST_FILLERS: u64 = 256;

/// The same branches in the same order, with as many instructions between them.
pub struct Port {
    pub path: Path,
    program: Program,
}

/// All that the runs of one waypoint show of it.
#[derive(Clone, Copy)]
struct Branch {
    waypoint: Waypoint,
    is_conditional: bool,
}

impl Port {
    /// `path` must be in A64, where only a plain direct branch has a condition.
    pub fn new(path: &Path, isa: Isa) -> Self {
        let places = places(&path.steps);
        let (mut code, mut moved, mut end) = (Assembler::new(0x1_0000, isa), BTreeMap::new(), 0);
        for (&address, branch) in &places {
            for filler in 0..(address.saturating_sub(end) / 4).min(MOST_FILLERS) {
                // In T32, two instructions in three are narrow.
                if (address / 4 + filler) % 3 == 0 {
                    code.filler(1)
                } else {
                    code.narrow_filler(1)
                };
            }
            moved.insert(address, code.label(&address.to_string()).here());
            end = address + branch.map_or(0, |branch| branch.waypoint.size.into());
            branch.iter().for_each(|branch| branch.assemble(&mut code));
        }
        // OpenCSD fetches four bytes for a two-byte instruction.
        let program = code.filler(1).finish();

        let step = |step: &Step| match *step {
            Step::TraceOn { at, .. } => {
                Some(Step::TraceOn { at: moved[&at.address], context: Context::AARCH32 })
            }
            Step::Waypoint(waypoint) => {
                let at = moved[&waypoint.at.address];
                let size = program.instruction(at.address).expect("it was assembled").size;
                let target = waypoint.target.map(|target| moved[&target.address]);
                Some(Step::Waypoint(Waypoint { at, size, target, ..waypoint }))
            }
            Step::TraceOff | Step::Cycles(_) => Some(*step),
            _ => None,
        };
        let steps = path.steps.iter().filter_map(step).collect();
        let code = vec![Dump::new(program.address, program.bytes.clone())];
        Self { path: Path { code, steps }, program }
    }

    /// Its trace from an ETMv3 or a PTM, at a cycle an instruction.
    pub fn trace(&self, config: &etm3::Config) -> Vec<u8> {
        let (mut unit, mut at) = (etm3::TraceUnit::new(config, None), Location::default());
        for step in &self.path.steps {
            match *step {
                Step::Cycles(_) => continue,
                Step::TraceOn { at: start, .. } => at = start,
                Step::Waypoint(waypoint) => {
                    while at != waypoint.at {
                        unit.step(&Step::Cycles(1));
                        unit.step(&Step::Instruction { at, passed: true });
                        at = at.after(self.program.instruction(at.address).expect("it ran").size);
                    }
                    unit.step(&Step::Cycles(1));
                    at = waypoint.target.unwrap_or(at.after(waypoint.size));
                }
                _ => {}
            }
            unit.step(step);
        }
        unit.finish()
    }
}

/// The address of each waypoint, and of each place where execution went on.
fn places(steps: &[Step]) -> BTreeMap<u64, Option<Branch>> {
    let mut places = BTreeMap::new();
    for step in steps {
        match *step {
            Step::TraceOn { at, .. } => _ = places.entry(at.address).or_default(),
            Step::Waypoint(waypoint) => {
                let place: &mut Option<_> = places.entry(waypoint.at.address).or_default();
                let branch = place.get_or_insert(Branch { waypoint, is_conditional: false });
                branch.is_conditional |= waypoint.target.is_none();
                branch.waypoint.target = branch.waypoint.target.or(waypoint.target);
                waypoint.target.iter().for_each(|to| _ = places.entry(to.address).or_default());
            }
            _ => {}
        }
    }
    places
}

impl Branch {
    fn assemble(&self, code: &mut Assembler) {
        let Waypoint { at, kind, link, target, .. } = self.waypoint;
        let target = target.unwrap_or(at).address.to_string();
        match (kind, link) {
            (WaypointKind::Direct, false) if self.is_conditional => code.b_cond(&target),
            (WaypointKind::Direct, false) => code.b(&target),
            (WaypointKind::Direct, true) => code.bl(&target),
            (WaypointKind::Isb, _) => code.isb(),
            (WaypointKind::Wait, _) => code.wfi(),
            (_, true) => code.blr(),
            (_, false) => code.br(),
        };
    }
}
