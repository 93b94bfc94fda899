//! Turns a story such as `>f <main` into a capture.
//!
//! Each letter is a function, as is `main`. Each has an entry `f`, a return address `f.back`, and
//! another place `f.pad`. At each is one ordinary instruction, then a jump to whatever comes next.
//!
//! | Word | What happens |
//! |---|---|
//! | `>f` | a call |
//! | `<f` | a return, to `f.back` unless a place is given |
//! | `~f` | an indirect jump |
//! | `.` | the ordinary instruction runs |
//! | `irq:f`, `svc:f`, `15:f` | an exception, with the handler `f` |
//! | `%f` | an exception return; `%f+` is to after the ordinary instruction, and `%` tail-chains |
//! | `@2` | the context ID changes |
//! | `off`, `lost`, `on:f` | tracing stops, overflows or starts |
//! | `t=9`, `c=9` | a timestamp, or cycles |

use std::fs;

use cstrace::encode::containers::elf::Elf;
use cstrace::encode::containers::save;
use cstrace::encode::containers::snapshot::{self, Buffer, Core, Format};
use cstrace::encode::etm4::{self, Config};
use cstrace::encode::program::{Assembler, Program};
use cstrace::encode::{
    Cause, Context, Isa, Location, Profile, Step, Waypoint, WaypointKind, frames,
};
use tempfile::TempDir;

use crate::{cstrace, succeed};

const FUNCTIONS: [&str; 8] = ["main", "f", "g", "h", "k", "s", "t", "u"];

/// A folder with the snapshot `trace` and the ELF file `program`.
pub struct Story(pub TempDir);

impl Story {
    /// A story on an A-profile core, which starts with a call of `main` unless it says otherwise.
    pub fn new(story: &str) -> Self {
        Self::on(Config::ETM4, &[story], |name| name.to_owned())
    }

    /// A story for each core.
    pub fn on(config: Config, stories: &[&str], rename: impl Fn(&str) -> String) -> Self {
        let has = |word| stories.iter().any(|story| story.contains(word));
        let cycle_threshold = has("c=").then_some(1);
        let config =
            Config { context_id: has("@"), timestamps: has("t="), cycle_threshold, ..config };
        let program = assemble(config.profile == Profile::M);
        let buffer = |(trace_id, story): (u8, &&str)| {
            let config = Config { trace_id, ..config };
            let bytes =
                frames::format(trace_id, &etm4::encode(&config, &steps(&program, story), None));
            Buffer { format: Format::Coresight, bytes, cores: vec![Core::etm4(&config, [])] }
        };
        let folder = tempfile::tempdir().unwrap();
        save(
            folder.path().join("trace"),
            &snapshot::files(&(0x10..).zip(stories).map(buffer).collect::<Vec<_>>()),
        )
        .unwrap();
        let bounds = |name| program.at(name).address..program.at(&format!("{name}.end")).address;
        let symbols = FUNCTIONS.map(|name| (rename(name), bounds(name))).into();
        let elf = Elf { symbols, ..Elf::new(program.address, &program.bytes) };
        fs::write(folder.path().join("program"), elf.finish()).unwrap();
        Self(folder)
    }

    pub fn run(&self, words: &str) -> (String, String) {
        succeed(&mut cstrace(self.0.path(), &format!("{words} trace --elf program")))
    }

    /// The output of `calls`, as in `main(f(g) h)`. A `*` marks a call that began earlier.
    pub fn calls(&self, options: &str) -> String {
        let (out, _) = self.run(&format!("calls {options}"));
        let word = |line: &str| {
            let text = line.trim_start_matches(|c: char| c.is_ascii_digit() || " ,".contains(c));
            let text = text.replace(" { began earlier", "*(").replace(" {", "(");
            match text.strip_prefix("-- ") {
                Some(track) => format!("|{}|", track.trim_start_matches("thread ")),
                None if text.starts_with('}') => ")".to_owned(),
                None => text,
            }
        };
        let mut words: Vec<_> = out.lines().skip(1).map(word).collect();
        words.retain(|word| !word.starts_with("|SOURCE"));
        words.join(" ").replace("( ", "(").replace(" )", ")")
    }
}

fn assemble(is_m_profile: bool) -> Program {
    let mut code = Assembler::new(0x40_0000, if is_m_profile { Isa::T32 } else { Isa::A64 });
    for name in FUNCTIONS {
        let label = |code: &mut Assembler, place: &str| {
            code.label(&format!("{name}{place}"));
        };
        for place in ["", ".pad", ".back"] {
            if place == ".back" {
                label(&mut code, ".call");
                code.blr();
            }
            label(&mut code, place);
            label(code.filler(1), &format!("{place}+"));
            code.br();
        }
        label(&mut code, ".return");
        label(code.ret(), ".eret");
        label(if is_m_profile { code.ret() } else { code.eret() }, ".end");
    }
    code.finish()
}

struct Teller<'a> {
    program: &'a Program,
    steps: Vec<Step>,
    /// The label that execution is at. There is none between tail-chained exceptions.
    at: Option<String>,
    context: Context,
}

fn steps(program: &Program, story: &str) -> Vec<Step> {
    let is_aarch64 = program.at("main").isa == Isa::A64;
    let context = if is_aarch64 { Context::AARCH64 } else { Context::AARCH32 };
    let mut teller = Teller { program, steps: Vec::new(), at: None, context };
    let start = (!story.contains("on:") || story.find("on:") > story.find(['>', '<', '.']))
        .then_some("on:main");
    start.into_iter().chain(story.split_whitespace()).for_each(|word| teller.tell(word));
    teller.tell("~u.pad");
    teller.steps
}

impl Teller<'_> {
    fn tell(&mut self, word: &str) {
        use WaypointKind::{ExceptionReturn, Indirect};
        let step = match (word.split_at(1), word.split_once([':', '='])) {
            ((">", to), _) => return self.branch(".call", Indirect, to),
            (("<", to), _) if to.contains('.') => return self.branch(".return", Indirect, to),
            (("<", to), _) => return self.branch(".return", Indirect, &format!("{to}.back")),
            (("%", to), _) => return self.branch(".eret", ExceptionReturn, to),
            (("~", to), _) => return self.jump(to),
            ((".", _), _) => return self.at.as_mut().unwrap().push('+'),
            (("@", id), _) => {
                self.context.context_id = id.parse().unwrap();
                if self.at.is_none() {
                    return;
                }
                Step::Context(self.context)
            }
            (_, Some(("t", time))) => Step::Timestamp(time.parse().unwrap()),
            (_, Some(("c", cycles))) => Step::Cycles(cycles.parse().unwrap()),
            (_, Some(("on", at))) => {
                self.at = Some(at.to_owned());
                Step::TraceOn { at: self.program.at(at), context: self.context }
            }
            (_, Some((cause, handler))) => Step::Exception {
                cause: match cause {
                    "irq" => Cause::Irq,
                    "svc" => Cause::Call,
                    number => Cause::Vector(number.parse().unwrap()),
                },
                return_address: self.at.replace(handler.to_owned()).map(|at| self.program.at(&at)),
                handler: self.program.at(handler),
                context: self.context,
            },
            _ => {
                self.at = None;
                if word == "off" { Step::TraceOff } else { Step::Overflow }
            }
        };
        self.steps.push(step);
    }

    fn jump(&mut self, to: &str) {
        let from = format!("{}+", self.at.as_ref().unwrap().trim_end_matches('+'));
        self.waypoint(&from, WaypointKind::Indirect, to);
    }

    /// Jumps to the instruction `site` of the function, and takes it.
    fn branch(&mut self, site: &str, kind: WaypointKind, to: &str) {
        let function = self.at.as_ref().unwrap().split(['.', '+']).next().unwrap();
        let from = format!("{function}{site}");
        self.jump(&from);
        self.waypoint(&from, kind, to);
    }

    fn waypoint(&mut self, from: &str, kind: WaypointKind, to: &str) {
        self.at = (!to.is_empty()).then(|| to.to_owned());
        let at = self.program.at(from);
        let target =
            self.at.as_ref().map_or(Location::new(0xffff_fff8, at.isa), |to| self.program.at(to));
        let (size, link) =
            (self.program.instruction(at.address).unwrap().size, from.ends_with(".call"));
        self.steps.push(Step::Waypoint(Waypoint { at, size, kind, link, target: Some(target) }));
    }
}
