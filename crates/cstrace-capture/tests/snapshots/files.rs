//! The files of a snapshot, as tools write them and as people edit them.

use cstrace_capture::DecodeOptions;
use cstrace_encode::containers::snapshot::{Buffer, Dump, Format};
use cstrace_encode::etm4::Config;
use cstrace_encode::frames::{self, Formatter};
use cstrace_encode::{Context, Isa};

use crate::memory::{calls, function};
use crate::{Folder, decode};

const RANGE: &str = "0x1000..0x1008 A64 x2 return";
const ID: u8 = Config::ETM4.trace_id;
const INI_FILES: [&str; 4] = ["snapshot.ini", "trace.ini", "cpu_0.ini", "source_0.ini"];

fn raw() -> Buffer {
    calls(&Config::ETM4, &[Context::AARCH64], [Dump::new(0x1000, function(Isa::A64, 2))])
}

fn framed(format: Format, frame: impl Fn(&[u8]) -> Vec<u8>) -> Folder {
    let raw = raw();
    Folder::new(&[Buffer { format, bytes: frame(&raw.bytes), ..raw }])
}

#[test]
fn every_framing_decodes() {
    let port = |stream: &[u8]| {
        let mut hsyncs = 0..3;
        frames::trace_port(&frames::format(ID, stream), 1, |at| at == 3 && hsyncs.next().is_some())
    };
    assert_eq!(framed(Format::Coresight, |stream| frames::format(ID, stream)).paths(), [RANGE]);
    assert_eq!(framed(Format::Coresight, port).paths(), [RANGE]);
    assert_eq!(
        framed(Format::DstreamCoresight, |stream| frames::dstream(&port(stream))).paths(),
        [RANGE]
    );
}

#[test]
fn triggers_barriers_and_strangers_are_all_accounted_for() {
    let folder = framed(Format::Coresight, |stream| {
        Formatter::new()
            .push(ID, stream)
            .trigger()
            .push(0x33, b"stray")
            .barrier()
            .push(ID, stream)
            .finish()
    });
    assert_eq!(folder.paths(), [RANGE, "trigger", "gap buffer-full", RANGE]);
    let undecoded = decode(&folder.open().unwrap(), &DecodeOptions::default()).1;
    assert_eq!((undecoded.triggers, Vec::from_iter(undecoded.unknown_ids)), (1, vec![(0x33, 5)]));
}

#[test]
fn bytes_with_no_id_count_the_same_however_they_are_read() {
    let unnamed = [[0; 16], [2; 16], [0; 16]].concat();
    let folder = framed(Format::Coresight, |it| [&unnamed[..], &frames::format(ID, it)].concat());
    for segment_bytes in [16, 1 << 16] {
        let options = DecodeOptions { segment_bytes, ..DecodeOptions::default() };
        assert_eq!(decode(&folder.open().unwrap(), &options).1.without_id, 30);
    }
}

#[test]
fn losses_with_no_trace_between_them_are_one_gap_wherever_a_segment_ends() {
    let folder = framed(Format::Coresight, |stream| {
        Formatter::new().push(ID, stream).barrier().barrier().barrier().finish()
    });
    let capture = folder.open().unwrap();
    let options = DecodeOptions { segment_bytes: 1, ..DecodeOptions::default() };
    assert_eq!(decode(&capture, &options), decode(&capture, &DecodeOptions::default()));
}

#[test]
fn a_buffer_can_be_several_files() {
    let (folder, trace) = (Folder::new(&[raw()]), raw().bytes);
    folder.write("a.bin", &trace[..17]);
    folder.write("b.bin", &trace[17..]);
    folder.replace("trace.ini", "trace_0.bin", "a.bin, b.bin");
    assert_eq!(folder.paths(), [RANGE]);
}

#[test]
fn trace_that_two_buffers_hold_counts_once() {
    let folder = Folder::new(&[raw(), raw()]);
    assert_eq!(folder.paths(), [RANGE, RANGE]);
    folder.replace(
        "trace.ini",
        "SOURCE_0=BUFFER_0\nSOURCE_1=BUFFER_1",
        "SOURCE_0=BUFFER_0,BUFFER_1",
    );
    assert_eq!(folder.paths(), [RANGE]);
}

#[test]
fn editors_change_nothing() {
    fn each_line(text: &str, edit: impl Fn(&str) -> String) -> Vec<u8> {
        text.lines().flat_map(|line| (edit(line) + "\n").into_bytes()).collect()
    }
    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    }
    let edits: [fn(&str) -> Vec<u8>; 14] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| each_line(text, |line| format!(" \t{}  \n", line.replace('=', " = "))),
        |text| each_line(text, |line| format!("; a\n# b = c\n{line} ; d")),
        |text| {
            each_line(
                text,
                |line| if line.contains('.') { line.into() } else { line.to_uppercase() },
            )
        },
        |text| {
            each_line(text, |line| {
                line.split_once('=').map_or(line.into(), |(k, v)| format!("{k}=\"{v}\""))
            })
        },
        |text| text.replace("file=", "file=.\\").into(),
        |text| text.replace("file=", "file=C:\\Users\\My Name\\").into(),
        |text| text.replace("file=", "file=\\\\server\\share\\").into(),
        |text| text.to_uppercase().into(),
        |text| text.replace("]\n", "];a\n").replace("0x1000\n", "0x1000;b\n").into(),
        |text| format!("{text}\x1a").into(),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let folder = Folder::new(&[raw()]);
        INI_FILES.into_iter().for_each(|name| folder.write(name, edit(&folder.text(name))));
        assert_eq!(folder.paths(), [RANGE], "edit {number}");
    }
}

#[test]
fn files_are_found_as_windows_finds_them() {
    let folder = Folder::new(&[raw()]);
    let path = |name| folder.0.path().join(name);
    std::fs::create_dir(path("Dumps")).unwrap();
    for (old, new) in [("snapshot.ini", "SNAPSHOT.INI"), ("memory_0_0.bin", "Dumps/Ünï #1;a.bin")]
    {
        std::fs::rename(path(old), path(new)).unwrap();
    }
    folder.write("ünï #1;a.bin", "a shorter end of the path");
    folder.replace("cpu_0.ini", "memory_0_0.bin", r#""D:\board\dumps\ünï #1;a.bin" ; "a" # b"#);
    assert_eq!(folder.paths(), [RANGE]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_two_files_fit_finds_neither() {
    let folder = Folder::new(&[raw()]);
    folder.write("Trace_0.bin", "other");
    assert_eq!(folder.paths(), [RANGE]);
    folder.replace("trace.ini", "trace_0.bin", "TRACE_0.BIN");
    assert!(folder.open().unwrap_err().path.ends_with("TRACE_0.BIN"));
}

#[test]
fn lists_and_files_have_a_largest_size() {
    for (file, old, new, cause) in [
        ("snapshot.ini", "device0=", "a=b\n".repeat(4096) + "c=", "over 4096 devices"),
        ("trace.ini", "buffers=", "buffers=".to_owned() + &"a,".repeat(1024), "over 1024 buffers"),
        ("snapshot.ini", "device0=", "a=big.ini\n".repeat(40) + "c=", "over 32 MiB"),
    ] {
        let folder = Folder::new(&[raw()]);
        folder.write("big.ini", folder.text("cpu_0.ini") + &"\0".repeat(1 << 20));
        folder.replace(file, old, &new);
        assert!(folder.open().unwrap_err().cause.contains(cause), "{cause}");
    }
}

#[test]
fn a_mistake_is_named_with_its_file() {
    for (file, old, new, cause) in [
        ("snapshot.ini", "version=1.0", "version=2.0", "version 2.0 is unknown"),
        ("trace.ini", "source_data", "zip", "format zip is none of"),
        ("trace.ini", "[buffer0]", "[buffer0", "line 4 is not a [section]"),
        (
            "trace.ini",
            "=BUFFER_0\n\n[core",
            "=BUFFER_9\n\n[core",
            "no source (SOURCE_0) in any buffer (BUFFER_0)",
        ),
        ("cpu_0.ini", "address=0x1000", "address=00001000", "address: `00001000` is not a number"),
        ("cpu_0.ini", "address=0x1000", "address=0x1000\naddress=0x2000", "gives address twice"),
        ("cpu_0.ini", "address=0x1000", "address=0x1000\nspace=EL4", "space EL4 is unknown"),
        ("cpu_0.ini", "[device]", "[\0d\0", "as UTF-16 with a byte order mark"),
        ("source_0.ini", "TRCIDR2", "TRCIDR22", "[regs] has no TRCIDR2"),
    ] {
        let folder = Folder::new(&[raw()]);
        folder.replace(file, old, new);
        let error = folder.open().map(drop).unwrap_err();
        assert!(error.path.ends_with(file) && error.cause.contains(cause), "{error}");
    }
}
