//! Gives the library OpenCSD's soname, and a release build a link by that name.

use std::env;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

const SONAME: &str = "libopencsd_c_api.so.1";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return Ok(());
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    // `cargo test` puts this folder on the library path, where the link replaces OpenCSD under
    // the very programs that tests compare us with. So they clear that path.
    #[cfg(unix)]
    if env::var("PROFILE").as_deref() == Ok("release")
        && let Some(out) = env::var_os("OUT_DIR").map(PathBuf::from)
        && let Some(folder) = out.ancestors().nth(3)
        && let Err(error) = std::os::unix::fs::symlink("libopencsd_c_api.so", folder.join(SONAME))
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(error);
    }
    Ok(())
}
