//! `xputrace open`: shows a trace in the Perfetto UI.

#![forbid(unsafe_code)]

mod server;

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::export::{self, protobuf};
use crate::machine::{host_name, variable};
use crate::model::timeline::Timeline;
use crate::text::{Escaped, say, shell_word};
use server::Server;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    #[command(flatten)]
    cut: export::Cut,
    /// The port to listen on; by default, any that is free
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Where the Perfetto UI is
    #[arg(long, value_name = "URL", env = "XPUTRACE_PERFETTO_UI", value_parser = parse_ui)]
    #[arg(default_value = "https://ui.perfetto.dev")]
    ui: String,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
}

/// It goes into a page, so it may hold nothing that needs an escape there.
fn parse_ui(text: &str) -> Result<String, &'static str> {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._~:/[]%".contains(it);
    match rest.is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_plain)) {
        true => Ok(text.into()),
        false => Err("expected an address such as https://ui.perfetto.dev, with no query"),
    }
}

pub fn run(options: &Options) -> Result<()> {
    let server = Server::listen(options.port)?;
    let no_room = || {
        let folder = env::temp_dir();
        format!("cannot write to {}; set TMPDIR to a folder with enough room", folder.display())
    };
    let mut file = tempfile::tempfile().with_context(no_room)?;
    let title = super::with_trace(&options.trace, |trace| {
        let timeline = Timeline { stops_at_limit: true, ..options.cut.timeline(trace)? };
        let write = || protobuf::write(&timeline, &mut file);
        if let Some(excess) = crate::progress::during("converting", write).with_context(no_room)? {
            bail!("the timeline is {}", export::describe_excess(&timeline, &excess));
        }
        Ok(trace.processes()[0].program_name().to_owned())
    })?;

    let (url, connection) = (server.url(), env::var("SSH_CONNECTION").ok());
    super::to_stdout(|out| {
        if let Some(connection) = &connection {
            let line = forwarding_line(server.port(), connection);
            writeln!(out, "On your own machine, run\n\n    {}\n", Escaped(&line))?;
        }
        writeln!(out, "Open {url}\nIt is served until you press Ctrl-C.")
    })?;
    let wants_browser = !options.no_browser && connection.is_none();
    let mut signpost = wants_browser.then(|| start_browser(&url)).flatten();
    server.serve(&options.ui, &title, file, || signpost = None)
}

/// `connection` has the client's address and port, and then the server's. The host's name is the
/// better guess, since the address may be one behind a gateway, or that of the login node of a job.
fn forwarding_line(port: u16, connection: &str) -> String {
    let host = host_name();
    let mut fields = connection.split(' ').skip(2);
    let (address, ssh_port) = (fields.next(), fields.next().filter(|&port| port != "22"));
    let host = Some(&*host).filter(|host| !host.is_empty()).or(address).unwrap_or("HOST");
    let user = env::var("USER").map_or(String::new(), |user| user + "@");
    let ssh_port = ssh_port.map_or(String::new(), |port| format!("-p {} ", shell_word(port)));
    format!("ssh -N -L {port}:127.0.0.1:{port} {ssh_port}{}", shell_word(&(user + host)))
}

/// Anyone can read a command line, so the browser gets a private file that leads to the address.
fn start_browser(url: &str) -> Option<NamedTempFile> {
    let has_desktop = variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY"));
    let browser = variable("BROWSER").or_else(|| has_desktop.map(|_| "xdg-open".into()))?;
    let start = || {
        let mut signpost =
            tempfile::Builder::new().prefix("xputrace-").suffix(".html").tempfile()?;
        writeln!(signpost, r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}">"#)?;
        let mut command = Command::new(&browser);
        command.arg(signpost.path()).stdin(Stdio::null()).stdout(Stdio::null());
        // A browser that starts now must outlive the Ctrl-C.
        let mut child =
            std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn()?;
        std::thread::spawn(move || child.wait());
        std::io::Result::Ok(signpost)
    };
    let report = |error| say(format_args!("cannot start {}: {error}", browser.display()));
    start().map_err(report).ok()
}
