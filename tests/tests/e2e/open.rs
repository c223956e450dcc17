//! `xputrace open`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use xputrace_tests::{Invocation, Running, Sandbox, client, perfetto, wait_until};

use crate::samples;

struct Served {
    _process: Running,
    said: String,
    port: u16,
    /// With both of its slashes.
    secret: String,
}

impl Served {
    fn start(open: &mut Invocation) -> Self {
        let mut process = open.spawn();
        process.wait_for_output("Ctrl-C");
        let said = process.output_so_far();
        let rest = said.split_once("Open http://127.0.0.1:").unwrap().1.lines().next().unwrap();
        let (port, secret) = rest.split_at(rest.find('/').unwrap());
        Self { port: port.parse().unwrap(), secret: secret.into(), said, _process: process }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.secret)
    }

    /// The status and the body.
    fn request(&self, line: &str, headers: &str) -> (u16, Vec<u8>) {
        let (mut stream, mut reply) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), vec![]);
        write!(stream, "{line} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let body = reply.split_off(reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(reply).unwrap();
        assert!(!head.to_lowercase().contains("access-control"), "no other site may read: {head}");
        (head[9..12].parse().unwrap(), body)
    }
}

fn open_sample(sandbox: &Sandbox) -> Invocation<'_> {
    samples::opencl().write(&sandbox.path().join("trace"));
    let mut open = sandbox.xputrace();
    open.args(["open", "trace"]);
    open
}

#[test]
fn the_perfetto_ui_shows_the_trace_in_a_real_browser() {
    let (sandbox, ui) = (Sandbox::new(), "https://perfetto.test");
    let (_, trace) = sandbox.command(client("launch").opencl().build()).arg("7").trace();
    let served = Served::start(sandbox.xputrace().arg("open").arg(trace.path()).args(["--ui", ui]));
    let kernels = "select count(*) from slice where name = 'increment'";
    assert_eq!(perfetto::visit(&sandbox, ui, &served.url(), kernels), "7");
}

#[test]
fn only_loopback_with_the_secret_and_its_own_name_is_answered() {
    let sandbox = Sandbox::new();
    let mut open = open_sample(&sandbox);
    let (served, other) = (Served::start(&mut open), Served::start(&mut open));
    assert!(served.secret.len() == 34 && served.secret != other.secret);

    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
    let tables = String::from_iter(tables.into_iter().flatten());
    let listeners = tables.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let listeners =
        listeners.filter(|it| it[3] == "0A" && it[1].ends_with(&format!(":{:04X}", served.port)));
    assert_eq!(Vec::from_iter(listeners.map(|it| &it[1][..8])), ["0100007F"]);

    sandbox.xputrace().args(["export", "trace", "-o", "out.pftrace"]).succeed();
    let exported = fs::read(sandbox.path().join("out.pftrace")).unwrap();
    let get = format!("GET {}timeline.pftrace", served.secret);
    for host in ["127.0.0.1", "localhost:8000", "[::1]:8000"] {
        assert!(served.request(&get, &format!("Host: {host}\r\n")) == (200, exported.clone()));
    }
    for headers in ["", "Host: site.test\r\n", "Host: localhost.site.test:80\r\n"] {
        assert_eq!(served.request(&get, headers).0, 403, "{headers}");
    }
    let (own, secret) = ("Host: localhost\r\n", &served.secret);
    for path in ["/", "/timeline.pftrace", &other.secret, &format!("{secret}../out.pftrace")] {
        assert_eq!(served.request(&format!("GET {path}"), own), (404, b"Not Found".into()));
    }
    assert_eq!(served.request(&format!("POST {secret}"), own).0, 405);
    let settings = served.request(&format!("GET {secret}settings.json"), own).1;
    assert_eq!(settings, br#"{"title":"solver","ui":"https://ui.perfetto.dev"}"#);

    let taken = open.args(["--port", &served.port.to_string()]).run();
    assert!(taken.stderr.contains("choose another --port"), "{taken:?}");
}

#[test]
fn over_ssh_it_prints_the_forward() {
    let sandbox = Sandbox::new();
    let mut open = open_sample(&sandbox);
    assert!(!Served::start(&mut open).said.contains("ssh"));
    open.env("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 2222").env("USER", "ada");
    let Served { said, port, .. } = Served::start(&mut open);
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert!(
        said.contains(&format!("ssh -N -L {port}:127.0.0.1:{port} -p 2222 ada@{host}")),
        "{said}"
    );
}

#[test]
fn the_browser_gets_the_secret_in_a_private_file_that_lasts_until_its_visit() {
    let sandbox = Sandbox::new();
    let mut open = open_sample(&sandbox);
    let browser = sandbox.path().join("browser");
    let script = "#!/bin/sh\necho \"$@\" >partial && mv partial arguments";
    crate::common::write_script(&sandbox, &browser, script);
    let served = Served::start(open.env("BROWSER", browser).env("TMPDIR", sandbox.path()));
    let arguments = sandbox.path().join("arguments");
    wait_until("the browser", || arguments.exists());
    let signpost = PathBuf::from(fs::read_to_string(arguments).unwrap().trim_end());
    assert!(fs::read_to_string(&signpost).unwrap().contains(&served.url()));
    assert_eq!(signpost.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    served.request(&format!("GET {}", served.secret), "Host: localhost\r\n");
    assert!(!signpost.exists());
}
