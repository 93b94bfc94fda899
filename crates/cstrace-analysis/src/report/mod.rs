//! Where the time went: by function, line and branch.

mod code;
mod listing;
mod page;
mod sampled;

use std::cmp::Reverse;

use cstrace_capture::{Error, FileId};
use rustc_hash::FxHashMap;

use crate::stacks::{Profile, Routine, Scope};
use crate::symbols::Line;
use code::{Code, Ran};
pub use listing::is_source;
pub use page::{PageOptions, Written};

/// What the counts of a report are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Every instruction that ran.
    Instructions,
    /// The DWT's samples of the PC, where there is no instruction trace. They have no callers.
    Samples,
}

impl Unit {
    /// The name of one.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Instructions => "instruction",
            Self::Samples => "sample",
        }
    }
}

/// A profile, with the counts of each instruction.
pub struct Report<'a> {
    /// Functions and paths of calls. Its instructions are of [`Self::unit`].
    pub profile: Profile,
    /// What is counted.
    pub unit: Unit,
    scope: Scope<'a>,
    code: Vec<Code>,
    /// Each function's file and offset, in order, with its position in the profile.
    starts: Vec<(FileId, u64, usize)>,
}

/// What ran for one line of source, wherever it was inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotLine {
    /// The line.
    pub line: Line,
    /// Its instructions or samples.
    pub count: u64,
    /// The position in [`Profile::functions`] of the function with its hottest instruction.
    pub function: Option<usize>,
}

/// What a conditional branch did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bias {
    /// Where it is, such as `parse+0x1c`.
    pub place: String,
    /// The position of its function in [`Profile::functions`].
    pub function: Option<usize>,
    /// Its line.
    pub line: Option<Line>,
    /// How often it ran.
    pub runs: u64,
    /// How often it was taken.
    pub taken: u64,
}

/// The profile of the capture's instruction trace, or else of its PC samples.
pub fn profile(scope: &Scope<'_>) -> Result<Profile, Error> {
    let traced = Profile::run(scope)?;
    Ok(sampled::in_place_of(&traced, scope)?.map_or(traced, |(sampled, _)| sampled))
}

impl<'a> Report<'a> {
    /// Decodes the capture.
    pub fn run(scope: Scope<'a>) -> Result<Self, Error> {
        let (traced, counted) = Profile::run_counting(&scope)?;
        let (profile, code, unit) = match sampled::in_place_of(&traced, &scope)? {
            Some((profile, code)) => (profile, code, Unit::Samples),
            None => {
                let code = counted
                    .by_file()
                    .map(|(file, binary)| Code::counted(scope.capture(), file, binary));
                (traced, code.collect(), Unit::Instructions)
            }
        };
        let mut starts: Vec<_> = (profile.functions.iter().enumerate())
            .filter_map(|(position, function)| match function.routine {
                Routine::Function { file, offset } => Some((file?, offset, position)),
                _ => None,
            })
            .collect();
        starts.sort_unstable();
        Ok(Self { profile, unit, scope, code, starts })
    }

    /// The name of the file that holds a function, or nothing.
    pub fn file_name(&self, routine: &Routine) -> &'a str {
        match *routine {
            Routine::Function { file: Some(file), .. } => self.scope.routines.file_name(file),
            _ => "",
        }
    }

    /// The `most` lines that ran most. There are none without debug information.
    pub fn hot_lines(&self, most: usize) -> Vec<HotLine> {
        let mut lines = FxHashMap::<Line, (u64, (u64, FileId, u64))>::default();
        for code in &self.code {
            let symbols = self.scope.routines.symbols().file(code.file);
            for &Ran { offset, count, .. } in &code.instructions {
                if let Some(line) = symbols.line(offset).filter(|line| line.number != 0) {
                    let here = (count, code.file, offset);
                    let (sum, hottest) = lines.entry(line).or_insert((0, here));
                    (*sum, *hottest) = (*sum + count, here.max(*hottest));
                }
            }
        }
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_unstable_by(|(a, (x, _)), (b, (y, _))| (y, a).cmp(&(x, b)));
        let hot = |(line, (count, (_, file, offset)))| HotLine {
            line,
            count,
            function: self.function_at(file, offset),
        };
        lines.into_iter().take(most).map(hot).collect()
    }

    /// The `most` conditional branches that ran most.
    pub fn branches(&self, most: usize) -> Vec<Bias> {
        let all = self
            .code
            .iter()
            .flat_map(|code| code.branches.iter().map(|branch| (code.file, branch)));
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(_, branch)| Reverse(branch.taken + branch.not_taken));
        let bias = |(file, branch): (FileId, &crate::counts::Branch)| {
            let symbols = self.scope.routines.symbols().file(file);
            let place = match symbols.function(branch.offset) {
                Some(function) => {
                    format!("{}+{:#x}", function.name(), branch.offset - function.offset)
                }
                None => self.scope.routines.address_name(file, branch.offset),
            };
            let (function, line) =
                (self.function_at(file, branch.offset), symbols.line(branch.offset));
            Bias {
                place,
                function,
                line,
                runs: branch.taken + branch.not_taken,
                taken: branch.taken,
            }
        };
        all.into_iter().take(most).map(bias).collect()
    }

    /// Code with unknown bounds goes to the nearest function that starts before it.
    fn function_at(&self, file: FileId, offset: u64) -> Option<usize> {
        let offset = self.scope.routines.start(file, offset);
        let after = self
            .starts
            .partition_point(|&(its_file, start, _)| (its_file, start) <= (file, offset));
        self.starts[..after]
            .last()
            .filter(|(its_file, ..)| *its_file == file)
            .map(|&(.., position)| position)
    }
}
