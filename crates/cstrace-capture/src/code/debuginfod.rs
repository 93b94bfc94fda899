//! Fetches files by build ID from debuginfod servers.

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io};

use ureq::tls::TlsConfig;

use super::search::{Candidate, hex, verify};
use crate::lock;

/// Several times the largest debug file of any distribution.
const LARGEST_FILE: u64 = 16 << 30;

/// The debuginfod servers to ask for files that are not on this machine.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    urls: Vec<String>,
    cache: PathBuf,
    /// Why a server gave no answer. It is not asked again, as each try can take long.
    failures: Arc<Mutex<HashMap<String, String>>>,
}

impl Debuginfod {
    /// Servers whose files are kept in the folder `cache`, laid out as elfutils has it.
    pub fn new(urls: Vec<String>, cache: PathBuf) -> Self {
        Self { urls, cache, failures: Arc::default() }
    }

    /// The servers in `DEBUGINFOD_URLS`, if any, with the cache that other clients use.
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let urls = urls.split_whitespace().filter(|word| word.starts_with("http"));
        let urls: Vec<_> = urls.map(str::to_owned).collect();
        let folder = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache =
            folder("DEBUGINFOD_CACHE_PATH").or(caches.map(|it| it.join("debuginfod_client")))?;
        (!urls.is_empty()).then(|| Self::new(urls, cache))
    }

    /// The path of the `executable` or `debuginfo` with build ID `id`. `None` if no server has it.
    pub(super) fn fetch(&self, id: &[u8], artifact: &str) -> Result<Option<PathBuf>, String> {
        let path = self.cache.join(hex(id)).join(artifact);
        // Other clients leave an empty file to remember that there was none.
        if fs::metadata(&path).is_ok_and(|file| file.len() != 0) {
            return Ok(Some(path));
        }
        let failures = || lock(&self.failures);
        let mut outcome = Ok(None);
        for server in &self.urls {
            let known = failures().get(server).cloned();
            let url = format!("{}/buildid/{}/{artifact}", server.trim_end_matches('/'), hex(id));
            let failure = match known.map_or_else(|| request(&url), Err) {
                Ok(None) => continue,
                Ok(Some(body)) => match self.store(body, id, &path) {
                    Ok(()) => return Ok(Some(path)),
                    Err(error) => error.to_string(),
                },
                Err(why) => failures().entry(server.clone()).or_insert(why).clone(),
            };
            // A URL can hold a password.
            outcome = Err(format!(
                "debuginfod {}: {failure}",
                server.rsplit('@').next().unwrap_or(server)
            ));
        }
        outcome
    }

    /// Nothing enters the cache unless it is whole, and is what was asked for.
    fn store(&self, body: ureq::Body, id: &[u8], path: &Path) -> Result<(), Box<dyn Error>> {
        fs::create_dir_all(self.cache.join(hex(id)))?;
        // A download is long enough to be interrupted, and a file with no name is never left behind.
        let mut download = tempfile::tempfile_in(&self.cache)?;
        io::copy(&mut body.into_with_config().limit(LARGEST_FILE).reader(), &mut download)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.cache)?;
        io::Seek::rewind(&mut download)?;
        io::copy(&mut download, file.as_file_mut())?;
        verify(&Candidate { path: file.path().to_owned(), relative: None }.open()?, id)?;
        file.persist(path)?;
        Ok(())
    }
}

fn request(url: &str) -> Result<Option<ureq::Body>, String> {
    #[allow(deprecated, reason = "the other provider takes minutes to build, for public files")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(cryptography).build())
        .timeout_connect(Some(Duration::from_secs(10)))
        // A server may have to unpack a large package first.
        .timeout_recv_response(Some(Duration::from_secs(90)))
        .timeout_global(Some(Duration::from_secs(30 * 60)));
    let host = url.parse::<ureq::http::Uri>().ok().and_then(|uri| uri.host().map(str::to_owned));
    let is_local = matches!(host.as_deref(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let config = if is_local { config.proxy(None) } else { config };
    match config.build().new_agent().get(url).call() {
        Ok(response) => Ok(Some(response.into_body())),
        Err(ureq::Error::StatusCode(404)) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}
