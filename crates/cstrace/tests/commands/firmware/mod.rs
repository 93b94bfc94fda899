//! Raw files, STM, ITM and custom protocols.

#[path = "../../../examples/custom_protocol.rs"]
mod custom_protocol;
mod hardware;
mod messages;
mod raw;

use cstrace::encode::{frames, itm, stm};
use cstrace::{Capture, DecodeOptions, Event, OpenOptions};

use crate::Shell;
use crate::common::squeezed;

impl Shell {
    fn with_trace(bytes: &[u8]) -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        std::fs::write(shell.path("trace.bin"), bytes).unwrap();
        shell
    }

    fn check_json(&self, words: &str) -> serde_json::Value {
        let ran = self.run(&format!("check --json {words}"));
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{words}: {ran:?}"))
    }
}

/// The events of each source.
fn events(capture: &Capture, options: &DecodeOptions) -> Vec<Vec<(u64, Event)>> {
    let mut events = vec![Vec::new(); capture.sources().len()];
    let merge = |stream: cstrace::capture::Stream, part: Vec<_>| {
        events[stream.source.0].extend(part);
        Ok::<(), cstrace::Error>(())
    };
    capture.decode(options, |_| Vec::new(), merge).unwrap();
    events
}

#[test]
fn events_do_not_depend_on_threads_or_segments() {
    for seed in 0..6 {
        let options = stm::Options { gray: seed % 2 == 0, sync_period: 700 };
        let stm = stm::encode(&options, &stm::random(seed, 3000), Some(seed));
        let itm = itm::encode(&itm::random(seed, 5000, 0..99), (seed % 3 != 0).then_some(900));
        let mut bytes = frames::interleave(seed, &[(1, &itm), (2, &stm)]);
        // Damage, so that some cuts fall in gaps.
        bytes.iter_mut().skip(5001).step_by(4000).for_each(|byte| *byte = 0xf4);
        let shell = Shell::with_trace(&bytes);
        let capture = Capture::open(shell.path("trace.bin"), &OpenOptions::default()).unwrap();
        let one = DecodeOptions { threads: 1, ..DecodeOptions::default() };
        let whole = events(&capture, &one);
        assert!(whole.len() == 2 && whole.iter().all(|events| events.len() > 3000));
        for segment_bytes in [37, 1500, 4000] {
            assert!(whole == events(&capture, &DecodeOptions { threads: 3, segment_bytes, ..one }));
        }
    }
}

#[test]
fn a_custom_protocol_decodes_beside_the_others() {
    let lines = custom_protocol::run(&DecodeOptions::default()).unwrap();
    assert_eq!(lines.len(), 3 + 41);
    assert_eq!([&lines[1], &lines[42]], ["ITM_1: port 0 0x6f", "DSP_48: custom 39 0xbd"]);
    let split = DecodeOptions { threads: 3, segment_bytes: 7, ..DecodeOptions::default() };
    assert_eq!(custom_protocol::run(&split).unwrap(), lines);
}
