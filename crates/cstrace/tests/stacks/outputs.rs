//! The text of `calls`, `report` and folded stacks.

use std::fs;

use cstrace::encode::etm4::Config;

use crate::common::squeezed;
use crate::story::Story;
use crate::{cstrace, succeed};

#[test]
fn calls_are_filtered_by_depth_function_and_duration() {
    let story = Story::new(">f >g >h <g <f <main >g <main");
    assert_eq!(story.calls("--depth 2"), "main(f g)");
    assert_eq!(story.run("calls --depth 2").1, "cstrace: left out 2 calls deeper than 2\n");
    assert_eq!(story.calls("--function g"), "g(h) g");
    assert_eq!(story.calls("--function f --depth 2"), "f(g)");
    assert_eq!(story.calls("--min-duration 4"), "main(f(g))");
    let nothing = cstrace(story.0.path(), "calls trace --elf program --function none").output();
    assert_eq!(nothing.unwrap().status.code(), Some(1));
}

#[test]
fn durations_come_from_timestamps_then_cycles_then_instructions() {
    let lines = |story, options| {
        squeezed(&Story::new(story).run(&format!("calls {options}")).0)[2..].join(", ")
    };
    assert_eq!(lines(">f <main", ""), "main {, 3 f, 8 } main");
    let timed = "t=100 >f t=200 <main t=900 >g t=1000 <main t=1500";
    assert_eq!(lines(timed, ""), "main {, 700 3 f, 500 3 g, 1,400 14 } main");
    assert!(Story::new(timed).run("calls").0.trim_start().starts_with("ticks"));
    assert_eq!(Story::new(timed).calls("--time 0.000000950,"), "main*(g)");
    let counted = Story::new("c=10 >f c=70 <main c=5");
    assert!(counted.run("calls").0.trim_start().starts_with("cycles"));
    let (report, _) = counted.run("report");
    assert!(
        squeezed(&report).contains(&"37.5% 3 37.5% 3 70 70 1 program f".to_owned()),
        "{report}"
    );
}

#[test]
fn recursion_folds_and_inclusive_counts_stay_exact() {
    let story = Story::new(">f >g >f >g >f >h <f <g <f <g <f <main");
    let (folded, _) = story.run("export --to folded -o -");
    assert_eq!(folded, "main 5\nmain;f 6\nmain;f;g 12\nmain;f;g;f 12\nmain;f;g;f;h 3\n");
    let expected = [
        "38 instructions in 4 functions",
        "",
        "self % self total % total calls file function",
        "47.4% 18 86.8% 33 3 program f",
        "31.6% 12 71.1% 27 2 program g",
        "13.2% 5 100.0% 38 1 program main",
        "7.9% 3 7.9% 3 1 program h",
    ];
    assert_eq!(squeezed(&story.run("report").0), expected);
}

#[test]
fn a_cold_part_counts_as_its_function_if_the_name_tells_which() {
    for (other, expected) in
        [("k", "main 5\nmain;f 5\n"), ("f", "main 5\nmain;f 2\nmain;f.cold 3\n")]
    {
        let rename = |name: &str| match name {
            "g" => "f.cold".to_owned(),
            "k" => other.to_owned(),
            _ => name.to_owned(),
        };
        let story = Story::on(Config::ETM4, &[">f ~g <main"], rename);
        assert_eq!(story.run("export --to folded -o -").0, expected);
    }
}

#[test]
fn endless_recursion_takes_no_room() {
    let story =
        Story::new(&format!("{}{}<main", ">f >g ".repeat(40_000), "<f <g ".repeat(39_999) + "<f "));
    let (folded, _) = story.run("export --to folded -o -");
    assert!(folded.lines().count() < 20, "{folded}");
    let sum: u64 =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    assert_eq!(sum, 3 * 160_000 + 2);
}

#[test]
fn names_cannot_act_on_a_terminal_or_split_a_stack() {
    let story = Story::on(Config::ETM4, &[">f <main"], |name| format!("{name};\n\x1b[2J"));
    for command in ["calls", "report", "export --to folded -o -"] {
        let (out, _) = story.run(command);
        assert!(out.contains("\\n\\u{1b}[2J") && !out.contains('\x1b'), "{out}");
    }
    assert_eq!(story.run("export --to folded -o -").0.matches(';').count(), 1);
}

#[test]
fn a_page_never_replaces_an_input() {
    let story = Story::new(">f <main");
    fs::write(story.0.path().join("main.c"), "int main;").unwrap();
    for name in ["program", "main.c"] {
        let before = fs::read(story.0.path().join(name)).unwrap();
        let words = format!("report trace --elf program --html {name}");
        assert_eq!(cstrace(story.0.path(), &words).output().unwrap().status.code(), Some(1));
        assert_eq!(fs::read(story.0.path().join(name)).unwrap(), before);
    }
}

#[test]
fn a_filter_that_selects_nothing_is_named_even_if_there_are_gaps() {
    let story = Story::new("@1 on:main >f lost on:g.pad <main");
    let ran = cstrace(story.0.path(), "report trace --elf program --tid 5").output().unwrap();
    let error = String::from_utf8(ran.stderr).unwrap();
    assert!(
        error.contains("passes the filters, but some can lie in 1 gap (1 overflow)"),
        "{error}"
    );
}

#[test]
fn pc_samples_make_a_flat_profile() {
    let story = Story::on(Config::CORTEX_M, &[">f <main"], str::to_owned);
    let (sync, asleep) = (vec![0, 0, 0, 0, 0, 0x80], vec![0x15, 0]);
    let sample = |address: u32| [&[0x17][..], &address.to_le_bytes()].concat();
    let (main, f) = (0x40_0000, 0x40_0018);
    let bytes = [sync, sample(f), sample(main), asleep, sample(f + 4), sample(f)].concat();
    let folder = story.0.path().join("swo");
    fs::create_dir(&folder).unwrap();
    let files = [
        (
            "snapshot.ini",
            "[snapshot]\nversion=1.0\n[device_list]\ndevice0=itm.ini\n[trace]\nmetadata=trace.ini\n",
        ),
        ("itm.ini", "[device]\nname=ITM\nclass=trace_source\ntype=ITM\n[regs]\nITMTCR=0x10009\n"),
        (
            "trace.ini",
            "[trace_buffers]\nbuffers=b\n[b]\nname=B\nfile=swo.bin\nformat=source_data\n[source_buffers]\nITM=B\n",
        ),
    ];
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    fs::write(folder.join("swo.bin"), bytes).unwrap();
    let (report, _) = succeed(&mut cstrace(story.0.path(), "report swo --elf program"));
    let expected = [
        "5 samples in 2 functions",
        "",
        "share samples file function",
        "60.0% 3 program f",
        "20.0% 1 [asleep]",
        "20.0% 1 program main",
    ];
    assert_eq!(squeezed(&report), expected);
}
