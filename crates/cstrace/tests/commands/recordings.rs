//! The ways in which a perf recording and its code reach the command.

use std::fs::File;

use cstrace::encode::containers::perf::{Recording, System};
use cstrace::encode::containers::save;

use super::*;

/// A shell with `perf.data`, and its programs under `root`.
fn recorded() -> (Shell, Recording, String) {
    let (shell, recording) = (Shell::new(), System::SMALL.record());
    fs::write(shell.path("perf.data"), recording.data.finish_piped()).unwrap();
    save(shell.path("root"), &recording.files).unwrap();
    let ranges = recording.turns.iter().flat_map(|turn| recording.ranges(turn));
    let instructions: u32 = ranges.map(|range| range.instructions).sum();
    (shell, recording, format!("\"instructions\": {instructions},"))
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn a_recording_comes_from_standard_input() {
    let (shell, _, all) = recorded();
    let mut command = shell.command(cstrace(), "check --json --symfs root -i -");
    assert!(printed(command.stdin(File::open(shell.path("perf.data")).unwrap())).contains(&all));
}

#[test]
fn info_tells_how_it_was_recorded_and_which_builds_it_needs() {
    let (shell, ..) = recorded();
    fs::copy(shell.path("root/bin/program0"), shell.path("root/bin/program1")).unwrap();
    let out = shell.run("info --symfs root").out;
    assert!(out.contains("Recorded per CPU") && out.contains("5 processes"), "{out}");
    assert!(out.contains(&format!("but {} was recorded", "02".repeat(20))), "{out}");
}

#[test]
fn code_that_was_searched_for_is_an_input() {
    let (shell, recording, _) = recorded();
    // With a build ID, a file is also found by its name alone.
    for words in [
        "export --to perf --itrace=b -o",
        "export --to perfetto -o",
        "export --to folded -o",
        "report --html",
        "pack -o",
    ] {
        let ran = shell.run(&format!("{words} root/bin/program0 --symfs root/bin"));
        assert!(ran.status == 1 && ran.err.contains("program0: is an input"), "{words}: {ran:?}");
        assert!(fs::read(shell.path("root/bin/program0")).unwrap() == recording.files[0].1);
    }
}

#[cfg(feature = "debuginfod")]
#[test]
fn debuginfod_supplies_missing_files_and_is_not_trusted() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc;

    let (shell, recording, all) = recorded();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (log, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let parts: Vec<_> = request[0].split(['/', ' ']).collect();
            let number: usize = parts[4][..2].parse().unwrap();
            let (status, body) = match parts[2] {
                "honest" => ("200 OK", &recording.files[number - 1].1[..]),
                "wrong" => ("200 OK", &recording.files[number % 4].1[..]),
                _ => ("404 Not Found", &[][..]),
            };
            log.send(request[0].clone()).unwrap();
            let header = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            client.write_all(&[header.as_bytes(), body].concat()).unwrap();
        }
    });
    let check = |urls: &str| {
        let mut command = shell.command(cstrace(), "check --json --symfs demo");
        command.env("DEBUGINFOD_URLS", urls).env("DEBUGINFOD_CACHE_PATH", shell.path("cache"));
        (printed(&mut command), Vec::from_iter(requests.try_iter()))
    };
    let (out, asked) = check("");
    assert!(out.contains("\"instructions\": 0,") && asked.is_empty());
    let (out, _) = check(&format!("{server}/wrong"));
    assert!(out.contains("\"instructions\": 0,") && out.contains("/wrong: has build ID"), "{out}");
    let urls = format!("{server}/empty {server}/honest/");
    let (out, asked) = check(&urls);
    assert!(out.contains(&all), "{out}");
    assert!(
        asked.contains(&format!("GET /honest/buildid/{}/executable HTTP/1.1", "01".repeat(20)))
    );
    let (out, asked) = check(&urls);
    assert!(out.contains(&all) && asked.is_empty());
}
