//! `info`, `packets` and `lister`.

use std::io::Read;
use std::process::Stdio;

use crate::common::squeezed;
use crate::{Shell, cstrace};

/// Whether `text` has `lines` in order, whatever the spacing.
pub fn has_lines(text: &str, lines: &[&str]) -> bool {
    let mut found = squeezed(text).into_iter();
    lines.iter().all(|line| found.any(|other| other.contains(line)))
}

#[test]
fn info_shows_sources_buffers_and_images() {
    let out = Shell::new().run("info demo").out;
    assert!(has_lines(&out, &["SOURCE_0 0x10 ETMv4", "BUFFER_0 1 64 frames", "found"]), "{out}");
}

#[test]
fn packets_shows_offsets_bytes_and_meanings() {
    let shell = Shell::new();
    let out = shell.run("packets demo --frames").out;
    let lines = [
        "0 0x10 frame 00 00",
        "0 0x10 0 00 00 00 00 00 00 00 00 00 00 00 80 A-sync",
        "db Atom EE",
        "06 1d Exception 14",
    ];
    assert!(has_lines(&out, &lines), "{out}");
    assert_eq!(shell.run("packets demo --id 0x11").status, 1);
}

#[test]
fn the_lister_prints_opencsd_s_text() {
    let out = Shell::new().run("lister -ss_dir demo -decode -logstdout").out;
    let lines = [
        "ID:10; [0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x00 0x80 ]; I_ASYNC",
        "ID:10; OCSD_GEN_TRC_ELEM_NO_SYNC( [init-decoder])",
        "OCSD_GEN_TRC_ELEM_PE_CONTEXT((ISA=A64) EL0N; 64-bit; )",
        "INSTR_RANGE(exec range=0x400000:[0x400010] num_i(4) last_sz(4) (ISA=A64) E BR b+link )",
        "OCSD_GEN_TRC_ELEM_EXCEPTION(pref ret addr:0x400028; excep num (0x0e) )",
        "OCSD_GEN_TRC_ELEM_EO_TRACE( [end-of-trace])",
    ];
    assert!(has_lines(&out, &lines), "{out}");
}

#[test]
fn the_lister_shows_frames_and_counts_and_writes_logs() {
    let shell = Shell::new();
    let words = "lister -ss_dir demo -o_raw_packed -o_raw_unpacked -stats";
    let out = shell.run(words).out;
    let lines = ["Index 0; RAW_PACKED; 21", "ID_DATA[0x10]; 00", "Errors: 0", "All bytes: 64"];
    assert!(has_lines(&out, &lines), "{out}");
    assert_eq!(shell.run(&format!("{words} -logfilename log")).out, "");
    assert_eq!(std::fs::read_to_string(shell.path("log")).unwrap(), out);
    assert_eq!(shell.run(&format!("{words} -logfilename demo/trace_0.bin")).status, 1);
}

#[cfg(unix)]
#[test]
fn the_lister_answers_to_its_old_name() {
    let shell = Shell::new();
    std::os::unix::fs::symlink(cstrace(), shell.path("trc_pkt_lister")).unwrap();
    let ran = shell.run_as(&shell.path("trc_pkt_lister"), "-ss_dir demo -decode_only");
    assert!(ran.out.contains("INSTR_RANGE"));
    assert_eq!(ran.out, shell.run("lister -ss_dir demo -decode_only").out);
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let shell = Shell::new();
    shell.edit("demo/trace_0.bin", |trace| trace.repeat(5000));
    for words in ["packets demo", "lister -ss_dir demo -decode"] {
        let mut child = shell
            .command(cstrace(), words)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}
