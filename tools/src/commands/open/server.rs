//! Serves one page and one timeline, to this machine alone and to whoever knows the secret path.

use std::fs::File;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Method, Request, Response, StatusCode};

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

pub struct Server {
    http: tiny_http::Server,
    secret: String,
}

impl Server {
    pub fn listen(port: u16) -> Result<Self> {
        let mut random = [0; 16];
        let read = File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut random));
        read.context("cannot read /dev/urandom")?;
        let http = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            anyhow!("cannot listen on port {port}: {error}; choose another --port")
        })?;
        Ok(Self { http, secret: format!("/{:032x}/", u128::from_le_bytes(random)) })
    }

    pub fn port(&self) -> u16 {
        self.http.server_addr().to_ip().map_or(0, |address| address.port())
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port(), self.secret)
    }

    /// Returns only if it fails. `visited` is called for each request that knew the secret.
    pub fn serve(
        &self,
        ui: &str,
        title: &str,
        timeline: File,
        mut visited: impl FnMut(),
    ) -> Result<()> {
        let (size, timeline) = (timeline.metadata()?.len() as usize, Arc::new(timeline));
        let settings = serde_json::json!({ "ui": ui, "title": title }).to_string();
        let text =
            |text: &str| -> Body { (Box::new(io::Cursor::new(text.to_owned())), text.len()) };
        loop {
            let request = self.http.recv().context("cannot accept a connection")?;
            let name = self.admit(&request).inspect(|_| visited());
            let (status, kind, body) = match name {
                Ok("") => (200, "text/html; charset=utf-8", text(PAGE)),
                Ok("page.js") => (200, "text/javascript", text(SCRIPT)),
                Ok("settings.json") => (200, "application/json", text(&settings)),
                Ok("timeline.pftrace") => {
                    let reader: Box<dyn Read + Send> = Box::new(Shared(timeline.clone(), 0));
                    (200, "application/octet-stream", (reader, size))
                }
                refused => {
                    let status = refused.err().unwrap_or(404);
                    (status, "text/plain", text(StatusCode(status).default_reason_phrase()))
                }
            };
            let response = response(status, kind, body);
            // A client that reads slowly, or has left, must not hold up the next.
            let _ = std::thread::Builder::new().spawn(move || request.respond(response));
        }
    }

    /// The name that it asks for, or the status that refuses it.
    fn admit<'r>(&self, request: &'r Request) -> Result<&'r str, u16> {
        let host = request.headers().iter().find(|header| header.field.equiv("Host"));
        if !host.is_some_and(|host| is_loopback(host.value.as_str())) {
            return Err(403);
        } else if !matches!(request.method(), Method::Get | Method::Head) {
            return Err(405);
        }
        let (given, name) = request.url().split_at_checked(self.secret.len()).ok_or(404_u16)?;
        // Stopping at the first difference would tell how much of a guess is right.
        let differences = given.bytes().zip(self.secret.bytes()).fold(0, |all, (a, b)| all | a ^ b);
        if std::hint::black_box(differences) == 0 { Ok(name) } else { Err(404) }
    }
}

/// Any other name may be a site's that has been pointed at this machine. The port is free, since
/// a forward may use another.
fn is_loopback(host: &str) -> bool {
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = without_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name))
}

type Body = (Box<dyn Read + Send>, usize);

fn response(status: u16, kind: &str, (reader, size): Body) -> Response<Box<dyn Read + Send>> {
    let headers = [
        ("Content-Type", kind),
        ("Cache-Control", "no-store"),
        // The UI's server must not learn the secret.
        ("Referrer-Policy", "no-referrer"),
        ("X-Content-Type-Options", "nosniff"),
    ];
    let headers = headers.into_iter().flat_map(|(name, value)| Header::from_bytes(name, value));
    let response = Response::new(StatusCode(status), headers.collect(), reader, Some(size), None);
    response.with_chunked_threshold(usize::MAX)
}

/// Reads a file from a place of its own.
struct Shared(Arc<File>, u64);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}
