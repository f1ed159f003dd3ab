//! `edgetwin fetch`: downloads a public data set into the user's cache.
//!
//! No other command uses the network.

mod catalogue;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use catalogue::File;
use edgetwin_learn::data::{self, Known};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use crate::Error;
use crate::files::write_atomically;
use crate::terminal::{print, progress_bar};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The data set
    #[arg(ignore_case = true, value_parser = Known::ALL.map(Known::name))]
    dataset: String,
    /// Download from this address, which holds the set's files, gzipped or not
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

pub(crate) fn command(args: Args) -> Result<(), Error> {
    let known = Known::named(&args.dataset).expect("the parser allows only known names");
    let release = catalogue::release(known);
    let address = args.mirror.as_deref().unwrap_or(release.address);
    if !address.starts_with("http://") && !address.starts_with("https://") {
        return Err(Error::input(format!(
            "--mirror {address} must start with http:// or https://"
        )));
    }
    let folder = data::cache_folder().map_err(Error::input)?.join(known.name());

    // This fails only if the program has chosen a provider already, which then serves as well.
    #[allow(
        deprecated,
        reason = "the files are public and checked by their hashes, so ring will do"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().tls_config(tls);
    let config = config.timeout_connect(PATIENCE).timeout_per_read(PATIENCE);
    let template = "{msg:28} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
    let progress =
        progress_bar(!args.quiet, release.files.iter().map(|file| file.bytes).sum(), template);
    let download = Download { agent: config.build().new_agent(), address, progress };
    let fetched = download.all(&release.files, &folder);
    download.progress.finish_and_clear();
    fetched?;
    print(format!("{} ({}) is in {}", known.name(), release.credit, folder.display()));
    Ok(())
}

struct Download<'a> {
    agent: ureq::Agent,
    address: &'a str,
    progress: ProgressBar,
}

impl Download<'_> {
    /// Fetches the files that are missing or damaged. `folder` appears only once it is complete.
    fn all(&self, files: &[File], folder: &Path) -> Result<(), Error> {
        let is_new = !folder.is_dir();
        let staging: PathBuf =
            if is_new { folder.with_extension("partial") } else { folder.into() };
        fs::create_dir_all(&staging).map_err(Error::writing(&staging))?;
        for file in files {
            let path = staging.join(file.unpacked_name());
            self.progress.set_message(file.name);
            if fs::read(&path).is_ok_and(|bytes| sha256(&bytes) == file.sha256) {
                self.progress.inc(file.bytes);
            } else {
                write_atomically(&path, &self.one(file)?)?;
            }
        }
        if is_new {
            fs::rename(&staging, folder).map_err(Error::writing(folder))?;
        }
        Ok(())
    }

    /// One file's unpacked bytes, checked.
    ///
    /// A mirror may hold the file packed where the publisher does not, or the other way round. For
    /// a name that it lacks it may answer 404, or 403 as S3 does, or with a page of its own.
    fn one(&self, file: &File) -> Result<Vec<u8>, Error> {
        let packing = if file.name.ends_with(".gz") { "" } else { ".gz" };
        let before = self.progress.position();
        let mut failures = String::new();
        for name in [file.name, &format!("{}{packing}", file.unpacked_name())] {
            // S3 reads a plus in a path as a space.
            let url =
                format!("{}/{}", self.address.trim_end_matches('/'), name.replace('+', "%2B"));
            self.progress.set_position(before);
            let response = self.agent.get(&url).call();
            let answered = matches!(response, Ok(_) | Err(ureq::Error::StatusCode(_)));
            match response.map_err(Into::into).and_then(|response| self.read(response, file)) {
                Ok(bytes) => return Ok(bytes),
                Err(cause) => failures += &format!("\n  {url}: {cause}"),
            }
            if !answered {
                break;
            }
        }
        Err(Error::Failed(format!(
            "cannot fetch {}; try again, or use --mirror{failures}",
            file.name
        )))
    }

    fn read(
        &self,
        response: Response<Body>,
        file: &File,
    ) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let body = data::unpacked(response.into_body().into_reader())?;
        let mut bytes = Vec::new();
        self.progress.wrap_read(body.take(file.bytes + 1)).read_to_end(&mut bytes)?;
        match sha256(&bytes) {
            found if found == file.sha256 => Ok(bytes),
            found => Err(format!("its SHA-256 checksum is {found}, not {}", file.sha256).into()),
        }
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// FIPS 180's first example.
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    const FILES: [File; 2] =
        [File { name: "a.gz", bytes: 3, sha256: ABC }, File { name: "b+", bytes: 3, sha256: ABC }];

    /// Fetches from a loopback server that expects these paths in turn, and answers with a status and a body.
    fn fetch(folder: &Path, replies: &[(&str, u16, &[u8])]) -> Result<(), Error> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}/", listener.local_addr().unwrap());
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(PATIENCE);
        let agent = config.build().new_agent();
        let progress = ProgressBar::hidden();
        let folder = folder.to_owned();
        let client = std::thread::spawn(move || {
            Download { agent, address: &address, progress }.all(&FILES, &folder)
        });
        for (path, status, body) in replies {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(request[0], format!("GET {path} HTTP/1.1"));
            let length = body.len();
            write!(stream, "HTTP/1.1 {status} -\r\ncontent-length: {length}\r\n").unwrap();
            stream.write_all(&[b"connection: close\r\n\r\n", *body].concat()).unwrap();
        }
        client.join().unwrap()
    }

    #[test]
    fn a_set_appears_whole_or_not_at_all_and_only_bad_files_are_fetched_again() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("set");
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(b"abc").unwrap();
        let packed = packed.finish().unwrap();

        let replies = [("/a.gz", 200, &*packed), ("/b%2B", 200, b"abd"), ("/b%2B.gz", 404, b"")];
        let error = fetch(&folder, &replies).unwrap_err().to_string();
        assert!(error.contains("/b%2B: its SHA-256 checksum is"), "{error}");
        assert!(error.contains("/b%2B.gz: http status: 404"), "{error}");
        assert!(!folder.exists());

        fetch(&folder, &[("/b%2B", 404, b""), ("/b%2B.gz", 200, &packed)]).unwrap();
        fs::write(folder.join("a"), "damaged").unwrap();
        fetch(&folder, &[("/a.gz", 200, b"abc")]).unwrap();
        assert_eq!(["a", "b+"].map(|name| fs::read(folder.join(name)).unwrap()), [b"abc"; 2]);
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 1);
    }

    #[test]
    fn both_spellings_are_tried_however_a_mirror_answers_for_a_missing_name() {
        for (status, page) in [(403, &b""[..]), (410, b""), (200, b"?")] {
            let cache = tempfile::tempdir().unwrap();
            let replies = [("/a.gz", status, page), ("/a", 200, b"abc"), ("/b%2B", 200, b"abc")];
            fetch(cache.path(), &replies).unwrap();
            assert_eq!(fs::read(cache.path().join("a")).unwrap(), b"abc");
        }
    }
}
