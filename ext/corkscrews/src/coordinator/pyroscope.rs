//! A Pyroscope server's `/ingest`. Credentials come from the environment, and go only into a header.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use corkscrews_core::model::settings::PushSettings;
use corkscrews_core::{Error, Nanos, Result, SECOND};
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::transport;
use crate::os::system;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Pyroscope answers 422 to a bad profile and to its own outages alike. Only the body tells which.
const PASSING: [&str; 9] = [
    "unavailable",
    "rate limit",
    "resource_exhausted",
    "deadline",
    "timeout",
    "canceled",
    "connection",
    "internal",
    "ring",
];

pub struct Pyroscope {
    agent: ureq::Agent,
    url: String,
    app: String,
    headers: Vec<(&'static str, HeaderValue)>,
}

/// No answer is repeated in it, since one may quote what was sent.
pub struct Failure {
    pub reason: String,
    pub is_lasting: bool,
}

impl Pyroscope {
    pub fn new(PushSettings { url, app }: &PushSettings) -> Result<Self> {
        let refuse = |text: &str| Error::Usage(text.into());
        if url.contains(['@', '?']) {
            return Err(refuse(
                "--push takes no credentials or query: set PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD",
            ));
        }
        let uri = url.parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let uri = uri.filter(|it| it.host().is_some_and(|host| !host.is_empty()));
        let uri = uri.ok_or_else(|| refuse(&format!("--push must be like http://HOST:4040, not {url:?}")))?;
        let (headers, host) = (headers()?, uri.host().unwrap_or_default().trim_matches(['[', ']']));
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        if uri.scheme_str() == Some("http") && !is_loopback && headers.iter().any(|(name, _)| *name == "Authorization")
        {
            return Err(refuse("--push would send Pyroscope's credentials in the clear: give an https:// address"));
        }
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .timeout_global(Some(TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(trusted(&uri)).build());
        if is_loopback {
            config = config.proxy(None);
        }
        let url = format!("{}/ingest", url.trim_end_matches('/').trim_end_matches("/ingest"));
        Ok(Self { agent: transport::agent(config.build()), url, app: app.clone(), headers })
    }

    /// Times count from 1970.
    pub fn send(&self, profile: &[u8], from: Nanos, until: Nanos) -> std::result::Result<(), Failure> {
        let (name, [from, until]) = (format!("{}{{}}", self.app), [from, until].map(|it| (it / SECOND).to_string()));
        let query =
            [("name", &*name), ("format", "pprof"), ("from", &from), ("until", &until), ("spyName", "corkscrews")];
        let request = self.agent.post(&self.url).query_pairs(query).content_type("application/octet-stream");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let mut response =
            request.send(profile).map_err(|error| Failure { reason: reason(&error), is_lasting: false })?;
        let is_lasting = match response.status().as_u16() {
            200..300 => return Ok(()),
            408 | 429 | 500.. => false,
            422 => {
                let body = response.body_mut().with_config().limit(8192).lossy_utf8(true).read_to_string();
                !body.is_ok_and(|body| PASSING.iter().any(|sign| has_word(&body.to_lowercase(), sign)))
            }
            _ => true,
        };
        Err(Failure { reason: format!("it answered {}", response.status().as_u16()), is_lasting })
    }
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| !text[..at].ends_with(char::is_alphabetic))
}

fn reason(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) if error.raw_os_error().is_some() => error.kind().to_string(),
        ureq::Error::Timeout(_) => "it took too long".into(),
        ureq::Error::Io(_) | ureq::Error::Rustls(_) | ureq::Error::HostNotFound => error.to_string(),
        _ => "its answer made no sense".into(),
    }
}

/// The system's own, which `SSL_CERT_FILE` can replace.
fn trusted(uri: &Uri) -> RootCerts {
    let load = || match system().certificate_file() {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(&file), None),
        None => rustls_native_certs::load_native_certs(),
    };
    let found = (uri.scheme_str() == Some("https")).then(|| load().certs);
    found
        .unwrap_or_default()
        .iter()
        .map(|it| ureq::tls::Certificate::from_der(it).to_owned())
        .collect::<Vec<_>>()
        .into()
}

fn headers() -> Result<Vec<(&'static str, HeaderValue)>> {
    let read = |name: &str| {
        let value = std::env::var_os(format!("PYROSCOPE_{name}")).unwrap_or_default();
        match value.as_encoded_bytes().trim_ascii() {
            value if value.iter().any(u8::is_ascii_control) => {
                Err(Error::Usage(format!("PYROSCOPE_{name} holds a line break or a control character")))
            }
            value => Ok((!value.is_empty()).then(|| value.to_vec())),
        }
    };
    let (user, password) = (read("BASIC_AUTH_USER")?, read("BASIC_AUTH_PASSWORD")?.unwrap_or_default());
    let basic = user.map(|user| format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':'))).into_bytes());
    let bearer = read("AUTH_TOKEN")?.map(|token| [b"Bearer ", &token[..]].concat());
    let given = [("Authorization", basic.or(bearer)), ("X-Scope-OrgID", read("TENANT_ID")?)];
    Ok(given.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_bytes(&value?).ok()?))).collect())
}
