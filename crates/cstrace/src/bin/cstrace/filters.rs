//! The options that select a part of a capture, which every decoding command has.

use std::ops::RangeInclusive;

use cstrace::analysis::ordered::{Filter, TimeWindow};
use cstrace::options::cpus;
use cstrace::verdict::Empty;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "LIST", value_delimiter = ',', value_parser = cpus)]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only these processes
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only this time, in seconds as `script` prints them; either end can be left out
    #[arg(long, value_name = "START,STOP")]
    time: Option<TimeWindow>,
    /// Only code in these files, by path or by name
    #[arg(long, alias = "dsos", value_name = "LIST", value_delimiter = ',')]
    dso: Vec<String>,
}

impl Filters {
    pub fn filter(&self) -> Filter {
        Filter {
            cpus: self.cpu.clone(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            time: self.time.clone(),
            files: self.dso.clone(),
        }
    }

    /// What to say when no instruction was decoded.
    pub fn why_empty(&self) -> Empty<'static> {
        Empty::under(&self.filter())
    }
}
