//! Fuzz targets for every parser. `fuzz/run` builds this, and chooses one with `FUZZ_TARGET`.

#![no_main]

mod bundle;
#[allow(unsafe_code)]
mod c_api;
mod captures;
mod frames;
mod perf;
mod protocols;
mod snapshot;
mod units;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{env, fs, panic};

use units::Protocol;

trait Target: Send + Sync {
    /// Good inputs, from the encoder.
    fn seeds(&self) -> Vec<Vec<u8>>;

    /// Panics if the product does, or contradicts itself.
    fn run(&self, input: &[u8]);
}

fn named(name: &str) -> Box<dyn Target> {
    let stream = |protocol| Box::new(protocols::Stream::new(protocol));
    match name {
        "frames" => Box::new(frames::Frames),
        "etm4" => stream(Protocol::Etm4),
        "etm3" => stream(Protocol::Etm3),
        "ptm" => stream(Protocol::Ptm),
        "stm" => stream(Protocol::Stm),
        "itm" => stream(Protocol::Itm),
        "perf" => Box::new(perf::Recording::new()),
        "jitdump" => Box::new(perf::Jitdump::new()),
        "snapshot" => Box::new(snapshot::Snapshot::new()),
        "bundle" => Box::new(bundle::Bundle::new()),
        "c-api" => Box::new(c_api::Client::new()),
        _ => panic!("there is no target {name}"),
    }
}

struct Fuzzer {
    target: Box<dyn Target>,
    /// The start of each finding's path. Without it, a panic ends the run.
    findings: Option<PathBuf>,
}

static FUZZER: OnceLock<Fuzzer> = OnceLock::new();
/// The place and message of this input's first panic, which the C API would hide.
static PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);

impl Fuzzer {
    fn from_environment() -> Self {
        let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the target");
        let target = named(&name);
        if let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) {
            for (number, seed) in target.seeds().iter().enumerate() {
                fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
            }
        }
        let findings = env::var_os("FUZZ_FINDINGS").map(|folder| PathBuf::from(folder).join(name));
        if findings.is_some() {
            panic::set_hook(Box::new(|info| {
                let place = info.location().unwrap().to_string().replace(['/', ':'], "-");
                PANIC.lock().unwrap().get_or_insert((place, info.to_string()));
            }));
        }
        Self { target, findings }
    }

    /// Keeps the shortest input for each place that panics, and goes on to find others.
    fn run(&self, input: &[u8]) {
        _ = panic::catch_unwind(panic::AssertUnwindSafe(|| self.target.run(input)));
        if let Some((start, (place, message))) =
            self.findings.as_ref().zip(PANIC.lock().unwrap().take())
        {
            let path = format!("{}-{place}", start.display());
            let known = fs::metadata(&path).map(|file| file.len()).ok();
            if known.is_none() {
                eprintln!("{message:.2000}");
            }
            if known.is_none_or(|len| len > input.len() as u64) {
                fs::write(path, input).unwrap();
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(
    init: FUZZER.get_or_init(Fuzzer::from_environment),
    |input: &[u8]| FUZZER.get().unwrap().run(input)
);
