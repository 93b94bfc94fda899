//! Building against our headers and libraries.

use std::fmt::Write;
use std::fs;

use super::*;

const INCLUDE: &str = "#include <opencsd/c_api/opencsd_c_api.h>\n";

/// What OpenCSD itself has changed or dropped by 1.8.0, and our own name.
#[rustfmt::skip]
const CHANGED: [&str; 12] = [
    "OCSD_VER_MINOR", "OCSD_VER_PATCH", "OCSD_VER_NUM", "OCSD_VER_STRING", "OCSD_LIB_NAME",
    "OCSD_ERR_LAST", "OCSD_MEM_SPACE_ANY", "OCSD_OPFLG_PKTDEC_COMMON", "OCSD_GEN_TRC_ELEM_CUSTOM",
    "OCSD_PROTOCOL_BUILTIN_END", "ETE_PKT_I_COMMIT_WIN_MV", "UNSYNC_EOT",
];

/// What OpenCSD 1.4 moved when it added ETE instrumentation. We fill the pointer in both places.
#[rustfmt::skip]
const MOVED: [&str; 7] = [
    "ocsd_generic_trace_elem size", "ocsd_generic_trace_elem.ptr_extended_data",
    "ocsd_etmv4_i_pkt size", "ocsd_etmv4_i_pkt.pkt_valid", "ocsd_etmv4_i_pkt.err_type",
    "ocsd_etmv4_i_pkt.err_hdr_val", "ocsd_etmv4_i_pkt.protocol_version",
];

#[test]
fn perf_s_feature_probe_links_both_ways() {
    let prefix = Prefix::new();
    let libraries = ["-lopencsd_c_api", "-lopencsd"];
    let program = prefix.build(prefix.cc(), "probe", &libraries);
    assert_eq!(run(&mut prefix.ours(&program)), "1.8.0\n");
    let needed = run(Command::new("readelf")
        .arg("-d")
        .args([program, prefix.path("lib/libopencsd_c_api.so")]));
    assert!(needed.contains("libopencsd_c_api.so.1") && !needed.contains("stdc++"), "{needed}");
    assert!(!needed.contains("libopencsd.so"), "{needed}");

    let fixed = ["-Wl,-Bstatic", libraries[0], libraries[1], "-Wl,-Bdynamic", "-ldl", "-lm"];
    assert_eq!(run(&mut prefix.theirs(prefix.build(prefix.cc(), "probe", &fixed))), "1.8.0\n");
}

#[test]
fn every_declared_function_is_exported() {
    let prefix = Prefix::new();
    let header = fs::read_to_string(source("include/opencsd/c_api/opencsd_c_api.h")).unwrap();
    let declarations = header.lines().filter(|line| line.starts_with("OCSD_C_API "));
    let names: Vec<_> =
        declarations.filter_map(|line| line.split('(').next()?.rsplit([' ', '*']).next()).collect();
    assert_eq!(names.len(), 34);
    let program = format!("{INCLUDE}void *all[] = {{{}}};\nint main(void) {{}}\n", names.join(","));
    fs::write(prefix.path("all.c"), program).unwrap();
    run(prefix.cc().current_dir(prefix.path("")).args(["all.c", "-lopencsd_c_api"]));
}

#[test]
#[ignore = "needs pkg-config"]
fn pkg_config_gives_flags_that_work() {
    let prefix = Prefix::new();
    let mut pkg_config = Command::new("pkg-config");
    pkg_config.env("PKG_CONFIG_PATH", prefix.path("lib/pkgconfig"));
    let flags = run(pkg_config.args(["--cflags", "--libs", "libopencsd >= 1.8"]));
    let program = prefix.build(cc(), "probe", &Vec::from_iter(flags.split_whitespace()));
    assert_eq!(run(&mut prefix.ours(program)), "1.8.0\n");
}

#[test]
#[ignore = "needs the headers of OpenCSD 1.3.3, and of 1.5.5 in NEWEST_PEERS"]
fn layouts_and_constants_are_debian_s() {
    let prefix = Prefix::new();
    fs::write(prefix.path("include.c"), INCLUDE).unwrap();
    let newest = outside("NEWEST_PEERS").join("root/usr/include/opencsd");
    fs::create_dir(prefix.path("newest")).unwrap();
    std::os::unix::fs::symlink(newest, prefix.path("newest/opencsd")).unwrap();
    for (headers, is_old) in [("/usr/include", true), ("newest", false)] {
        let compiler = |headers: &str| {
            let mut cc = prefix.theirs("cc");
            cc.args(["-w", "-I", headers]);
            cc
        };
        let program = survey(&run(compiler(headers).args(["-E", "-dD", "include.c"])));
        fs::write(prefix.path("survey.c"), program).unwrap();
        let [theirs, ours] = [headers, "include"].map(|headers| {
            run(compiler(headers).args(["survey.c", "-o", "survey"]));
            let facts = run(&mut prefix.theirs(prefix.path("survey")));
            let is_moved = |line: &str| MOVED.iter().any(|moved| line.starts_with(moved));
            Vec::from_iter(facts.lines().filter(|line| !(is_old && is_moved(line)))).join("\n")
        });
        assert!(theirs.lines().count() > 700, "{}", theirs.lines().count());
        let differences = Vec::from_iter(theirs.lines().zip(ours.lines()).filter(|(a, b)| a != b));
        assert!(differences.is_empty(), "{headers}: {differences:#?}");
    }
}

/// A program that prints every constant, and the bits of every field, in preprocessed headers.
fn survey(preprocessed: &str) -> String {
    let (mut is_theirs, mut code, mut constants) = (false, String::new(), Vec::new());
    for line in preprocessed.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["#", _, file, ..] => is_theirs = file.contains("opencsd/"),
            ["#define", name, _, ..] if is_theirs && !name.contains('(') => constants.push(name),
            _ if is_theirs && !line.starts_with('#') => code += &format!("{line} "),
            _ => {}
        }
    }
    let code = ["{", "}", ";", ",", ":", "*", "="]
        .iter()
        .fold(code, |code, mark| code.replace(mark, &format!(" {mark} ")));
    let words = Vec::from_iter(code.split_whitespace());
    let mut body = String::new();
    // The members found so far in each open brace.
    let (mut open, mut is_enum): (Vec<Vec<String>>, _) = (Vec::new(), false);
    for around in words.windows(3) {
        match (around[0], around[1], around[2]) {
            ("typedef", kind, _) => is_enum = kind == "enum",
            ("{" | ",", name, _) if is_enum && name != "}" && !open.is_empty() => {
                constants.push(name)
            }
            (_, "{", _) => open.push(Vec::new()),
            (_, "}", name) => match (open.pop().unwrap(), open.last_mut()) {
                (members, Some(outer)) if name == ";" => outer.extend(members),
                (members, Some(outer)) => {
                    outer.extend(members.iter().map(|it| format!("{name}.{it}")))
                }
                (members, None) => {
                    writeln!(body, "printf(\"{name} size %zu\\n\", sizeof({name}));").unwrap();
                    members.iter().for_each(|it| writeln!(body, "FIELD({name}, {it})").unwrap());
                }
            },
            (before, name, ";" | ":") if !matches!(before, "}" | ":") => {
                open.last_mut().into_iter().for_each(|members| members.push(name.to_owned()));
            }
            _ => {}
        }
    }
    for name in constants.into_iter().filter(|name| !CHANGED.contains(name)) {
        writeln!(body, "CONSTANT({name})").unwrap();
    }
    format!("{INCLUDE}{}int main(void) {{\n{body}}}\n", include_str!("programs/survey.h"))
}
