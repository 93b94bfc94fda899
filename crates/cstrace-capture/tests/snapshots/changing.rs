//! Files that change under an open capture.

use std::fs::{self, File};
use std::time::SystemTime;

use cstrace_capture::{Capture, DecodeOptions, Error};
use cstrace_encode::containers::snapshot::Dump;
use cstrace_encode::etm4::Config;
use cstrace_encode::{Context, Isa};

use crate::memory::{calls, function};
use crate::{Folder, paths};

const CODE: &str = "memory_0_0.bin";

/// The code lies some pages into its file.
fn opened() -> (Folder, Capture, File) {
    let dump = Dump { offset: 1 << 17, ..Dump::new(0x1000, function(Isa::A64, 2)) };
    let folder = Folder::new(&[calls(&Config::ETM4, &[Context::AARCH64; 200], [dump])]);
    let file = File::options().write(true).open(folder.0.path().join(CODE)).unwrap();
    let capture = folder.open().unwrap();
    (folder, capture, file)
}

fn failure(capture: &Capture, threads: usize) -> String {
    let options = DecodeOptions { threads, segment_bytes: 100, ..DecodeOptions::default() };
    let error: Error = capture.decode(&options, |_| Vec::new(), |_, _| Ok(())).unwrap_err();
    assert!(error.path.ends_with(CODE));
    error.cause
}

#[test]
fn an_image_that_shrinks_is_an_error_and_harms_no_other() {
    let (_folder, other, _) = opened();
    for threads in [1, 4] {
        let (_folder, capture, file) = opened();
        file.set_len(100).unwrap();
        assert_eq!(failure(&capture, threads), "shrank while being read");
        assert!(capture.images()[0].bytes().unwrap().iter().all(|&byte| byte == 0));
        assert_eq!(paths(&other).len(), 200);
    }
}

#[test]
fn an_image_that_shrinks_is_an_error_after_it_is_deleted_too() {
    let (folder, capture, file) = opened();
    fs::remove_file(folder.0.path().join(CODE)).unwrap();
    file.set_len(0).unwrap();
    assert!(failure(&capture, 1).starts_with("shrank"));
}

#[test]
fn an_image_that_is_rewritten_is_an_error() {
    let (folder, capture, file) = opened();
    folder.write(CODE, vec![1; 1 << 18]);
    // The clock of a file system can be too coarse for a test.
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(failure(&capture, 1), "changed while being read");
}

#[test]
fn an_image_that_a_linker_replaces_stays_as_it_was() {
    let (folder, capture, _) = opened();
    fs::remove_file(folder.0.path().join(CODE)).unwrap();
    folder.write(CODE, "new");
    assert_eq!(paths(&capture), ["0x1000..0x1008 A64 x2 return"; 200]);
}

#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn a_fault_in_another_mapping_is_still_fatal() {
    use std::os::unix::process::ExitStatusExt;
    use std::{env, process::Command};

    if let Some(path) = env::var_os("CSTRACE_TEST_MAPPED") {
        let path = std::path::Path::new(&path);
        let _capture = Capture::open(path, &Default::default()).unwrap();
        let file = File::options().read(true).write(true).open(path.join(CODE)).unwrap();
        // SAFETY: it is meant to fault.
        let mapping = unsafe { memmap2::Mmap::map(&file) }.unwrap();
        file.set_len(0).unwrap();
        std::process::exit(std::hint::black_box(&mapping)[0].into());
    }
    let (folder, ..) = opened();
    let mut child = Command::new(env::current_exe().unwrap());
    child.arg("in_another_mapping").env("CSTRACE_TEST_MAPPED", folder.0.path());
    assert_eq!(
        child.current_dir(folder.0.path()).output().unwrap().status.signal(),
        Some(libc::SIGBUS)
    );
}
