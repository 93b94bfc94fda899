//! `check`: totals, losses and exit status.

use std::fs;

use serde_json::{Value, json};

use crate::Shell;

fn dump_name(shell: &Shell) -> String {
    let capture = cstrace::Capture::open(shell.path("demo"), &Default::default()).unwrap();
    capture.images()[0].name().to_owned()
}

#[test]
fn a_whole_trace_has_totals_and_no_gaps() {
    let ran = Shell::new().run("check --json --strict -i demo");
    let object: Value = serde_json::from_str(&ran.out).unwrap();
    let fields = ["instructions", "taken_branches", "exceptions", "trace_bytes", "gaps"]
        .map(|key| &object[key]);
    assert_eq!(json!(fields), json!([38, 10, 1, 64, []]));
    assert_eq!((ran.status, &*ran.err), (0, ""));
}

#[test]
fn a_gap_is_reported_and_fails_only_under_strict() {
    let shell = Shell::new();
    // Leaves out the interrupt handler.
    let name = dump_name(&shell);
    shell.edit(&format!("demo/{name}"), |mut code| {
        code[0x38..].fill(0);
        code
    });
    let ran = shell.run("check --json demo");
    let gap = &serde_json::from_str::<Value>(&ran.out).unwrap()["gaps"][0];
    assert_eq!(
        json!(["cause", "count", "file", "address"].map(|key| &gap[key])),
        json!(["bad-opcode", 1, name, 0x40_0038])
    );
    assert!(ran.status == 0 && ran.err.contains("1 gap (1 bad-opcode)"), "{ran:?}");
    assert_eq!(shell.run("check --strict demo").status, 1);
    assert!(shell.run("calls demo --function none").err.contains("no call passes"));

    let object: Value = serde_json::from_str(&ran.out).unwrap();
    let [bytes, lost] =
        ["bytes", "lost_bytes"].map(|key| object["sources"][0][key].as_f64().unwrap());
    assert!(lost > 0.0 && gap["bytes"] == lost as u64 && gap["by_source"]["SOURCE_0"] == 1);
    assert_eq!(object["decoded_share"], (bytes - lost) / bytes);
}

#[test]
fn an_empty_result_fails_and_says_why() {
    let shell = Shell::new();
    fs::remove_file(shell.path("demo").join(dump_name(&shell))).unwrap();
    let ran = shell.run("check --json demo");
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["instructions"], 0);
    assert!(
        ran.status == 1
            && ran.err.contains("nothing was decoded")
            && ran.err.contains("missing-code"),
        "{ran:?}"
    );

    shell.edit("demo/trace_0.bin", |_| Vec::new());
    assert!(shell.run("check demo").err.contains("holds no trace"));
}

#[test]
fn unreadable_input_is_named() {
    let shell = Shell::new();
    fs::write(shell.path("empty"), "").unwrap();
    for (words, start) in [
        ("check", "cstrace: perf.data: "),
        ("check empty", "cstrace: empty: is empty"),
        ("check .", "cstrace: .: is no capture"),
        ("check demo --symfs nowhere", "cstrace: nowhere: is not a folder"),
        ("check demo --elf empty", "cstrace: empty: not an ELF file"),
    ] {
        let ran = shell.run(words);
        assert!(
            ran.status == 1 && ran.out.is_empty() && ran.err.starts_with(start),
            "{words}: {ran:?}"
        );
    }
}

#[test]
fn names_from_a_capture_cannot_drive_the_terminal() {
    let shell = Shell::new();
    for file in ["trace.ini", "source_0.ini", "cpu_0.ini"] {
        shell.edit(&format!("demo/{file}"), |text| {
            let text = String::from_utf8(text).unwrap();
            text.replace("SOURCE_0", "S\x1b[2J")
                .replace("BUFFER_0", "B\x1b[2J")
                .replace("\naddress", "\x1b[2J\naddress")
                .into()
        });
    }
    for words in ["check demo", "info demo", "packets demo", "lister -ss_dir demo"] {
        let ran = shell.run(words);
        assert!(
            ran.out.contains("\\u{1b}[2J") && !(ran.out.clone() + &ran.err).contains('\x1b'),
            "{words}: {ran:?}"
        );
    }
}
