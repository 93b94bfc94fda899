//! Symbols and source lines of real compilers' files, against LLVM's tools.

use std::path::{Path, PathBuf};
use std::process::Command;

use cstrace::analysis::symbols::{Content, Symbols};
use cstrace::decode::isa::Isa;

use super::*;

/// The standard output of a program that must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn compile(shell: &Shell, compiler_and_flags: &str) -> PathBuf {
    fs::write(shell.path("inlined.c"), include_str!("inlined.c")).unwrap();
    let (compiler, flags) = compiler_and_flags.split_once(' ').unwrap();
    let words = format!("{flags} -O1 -g -nostdlib inlined.c -o inlined");
    output(&mut shell.command(Path::new(compiler), &words));
    shell.path("inlined")
}

#[test]
fn a_damaged_file_gives_what_it_can() {
    let whole = elf("main");
    let names = |file: &[u8]| {
        let symbols = Symbols::new(file, None);
        assert!(symbols.line_rows().is_empty() && symbols.frames(0x100).len() <= 1);
        Vec::from_iter(
            symbols.functions().iter().map(|it| (it.name().to_owned(), it.offset, it.size)),
        )
    };
    let expected = [("main", 0x100, 0x18), ("demo::work", 0x118, 0x10), ("spin", 0x128, 8)];
    assert_eq!(names(&whole), expected.map(|(name, offset, size)| (name.to_owned(), offset, size)));
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at..(at + 8).min(whole.len())].fill(0xff);
        assert!(names(&damaged).len() <= 3 && names(&whole[..at]).is_empty());
    }
}

#[test]
#[ignore = "needs an Arm cross compiler"]
fn a_debug_section_that_unpacks_to_far_more_than_its_file_is_left_out() {
    let shell = Shell::new();
    let path = compile(&shell, "aarch64-linux-gnu-gcc -DSHARED -shared -fPIC");
    let objcopy = |words: &str| {
        output(&mut shell.command(Path::new("aarch64-linux-gnu-objcopy"), words));
    };
    objcopy("--dump-section .debug_line=lines inlined");
    let size = fs::metadata(path).unwrap().len() as usize;
    for (times, is_read) in [(50, true), (200, false)] {
        // Zeros after the table leave it sound, and pack to almost nothing.
        shell.edit("lines", |lines| [lines, vec![0; times * size]].concat());
        objcopy("--update-section .debug_line=lines inlined padded");
        objcopy("--compress-debug-sections=zlib padded");
        let bytes = fs::read(shell.path("padded")).unwrap();
        let symbols = Symbols::new(&bytes, None);
        assert!(!symbols.functions().is_empty());
        assert_eq!(!symbols.line_rows().is_empty(), is_read);
    }
}

#[test]
#[ignore = "needs Arm cross compilers and LLVM"]
fn lines_inlining_and_plt_entries_agree_with_llvm() {
    let shell = Shell::new();
    for (compiler, isa) in [
        ("aarch64-linux-gnu-gcc", Isa::A64),
        ("aarch64-linux-gnu-gcc -mbig-endian -gdwarf-4", Isa::A64),
        ("aarch64-linux-gnu-gcc -gz -mbranch-protection=standard -Wl,-z,pac-plt", Isa::A64),
        ("arm-linux-gnueabihf-gcc -mthumb", Isa::T32),
        ("arm-linux-gnueabihf-gcc -marm -mbig-endian -Wl,--be8,--long-plt", Isa::A32),
    ] {
        let flags = "-DSHARED -shared -fPIC -Wl,-Ttext-segment=0x40000";
        let path = compile(&shell, &format!("{compiler} {flags}"));
        let bytes = fs::read(&path).unwrap();
        let symbols = Symbols::new(&bytes, None);
        let address = |offset| symbols.link_address(offset).unwrap();

        let objdump = compiler.split(' ').next().unwrap().replace("gcc", "objdump");
        let listing = output(Command::new(objdump).arg("-d").arg(&path));
        let names: Vec<_> = symbols.functions().iter().map(|function| function.name()).collect();
        assert_eq!(names.len(), 5, "{compiler}: {names:?}");
        for function in symbols.functions() {
            let heading = format!("{:x} <{}>:", address(function.offset), function.name());
            assert!(listing.contains(&heading), "{compiler}: {heading}\n{listing}");
            assert_eq!(function.is_plt, function.name().ends_with("@plt"));
            assert_eq!(symbols.file_offset(address(function.offset)), Some(function.offset));
        }
        let outer = symbols.functions().iter().find(|it| it.name() == "outer").unwrap();
        assert_eq!(
            (outer.isa, symbols.content(outer.offset)),
            (Some(isa), Some(Content::Code(isa)))
        );
        let ends_in_pool = symbols.content(outer.offset + outer.size - 4) == Some(Content::Data);
        assert_eq!(ends_in_pool, isa != Isa::A64, "{compiler}");

        let rows = symbols.line_rows();
        let addresses = rows.iter().map(|row| format!("{:#x}", address(row.offset)));
        let mut llvm = Command::new("llvm-symbolizer-19");
        let theirs = output(llvm.arg("--output-style=GNU").arg("--obj").arg(&path).args(addresses));
        let theirs = theirs.lines().map(|line| line.split(" (discr").next().unwrap());
        let frames = rows.iter().flat_map(|row| {
            assert_eq!(symbols.line(row.offset).as_ref(), Some(&row.line));
            symbols.frames(row.offset)
        });
        let ours = frames.flat_map(|frame| {
            let line = frame.line.unwrap();
            [frame.function.unwrap(), format!("{}:{}", line.file, line.number)]
        });
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>(), "{compiler}");
        assert!(rows.iter().any(|row| symbols.frames(row.offset).len() == 3));
    }
}

#[test]
#[ignore = "needs Arm cross compilers"]
fn a_function_that_the_linker_discarded_has_no_lines() {
    let shell = Shell::new();
    // From line 4 on. At address 0, it reaches past all the code that is kept.
    let unused = format!("void unused(void) {{\n{}}}\n", "v += v;\n".repeat(400));
    let kept = "volatile int v;\nstatic inline void add(void) { v++; }\n\
                void _start(void) { add(); v = 2; }\n";
    fs::write(shell.path("gc.c"), format!("{kept}{unused}")).unwrap();
    for (compiler, flags) in [
        ("aarch64-linux-gnu-gcc", "-pie"),
        ("aarch64-linux-gnu-gcc", "-pie -gdwarf-4"),
        ("arm-linux-gnueabihf-gcc", "-static -Wl,-Ttext=0x100,--build-id=none"),
    ] {
        let flags = format!("{flags} -O1 -g -nostdlib -ffunction-sections -Wl,--gc-sections gc.c");
        output(&mut shell.command(Path::new(compiler), &flags));
        let bytes = fs::read(shell.path("a.out")).unwrap();
        let symbols = Symbols::new(&bytes, None);
        let rows = symbols.line_rows();
        assert!(rows.iter().all(|row| row.line.number < 4), "{flags}: {rows:?}");
        let inlined = rows.iter().find(|row| row.line.number == 2).unwrap();
        let names = symbols.frames(inlined.offset).into_iter().map(|it| it.function.unwrap());
        assert_eq!(Vec::from_iter(names), ["add", "_start"], "{flags}");
    }
}

#[test]
#[ignore = "needs an Arm cross compiler"]
fn code_at_address_zero_keeps_its_lines() {
    let shell = Shell::new();
    fs::write(shell.path("zero.c"), "void _start(void) { for (;;); }\n").unwrap();
    let flags = "-g -nostdlib -static -Wl,-Ttext=0,--build-id=none zero.c";
    output(&mut shell.command(Path::new("aarch64-linux-gnu-gcc"), flags));
    let bytes = fs::read(shell.path("a.out")).unwrap();
    let symbols = Symbols::new(&bytes, None);
    assert_eq!(symbols.line(symbols.file_offset(0).unwrap()).unwrap().number, 1);
}
