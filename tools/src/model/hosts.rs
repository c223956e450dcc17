//! How well the clocks of a trace's hosts agree.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Trace;
use crate::text::{counted, duration};

#[derive(Serialize)]
pub struct Clocks<'t> {
    /// The most by which times of two hosts can be off against each other. `None` if any host's
    /// error is unknown.
    pub uncertainty_ns: Option<u64>,
    pub hosts: Vec<HostClock<'t>>,
}

/// The worst of all that its processes saw.
#[derive(Serialize)]
pub struct HostClock<'t> {
    host: &'t str,
    /// `None` if no process asked the kernel.
    synchronised: Option<bool>,
    /// The kernel's bound, with the steps. Known only if it was synchronised.
    max_error_ns: Option<u64>,
    /// By how much its calendar jumped during the run. Times leave jumps out.
    stepped_ns: u64,
}

impl Trace {
    /// `None` for one host.
    pub fn clocks(&self) -> Option<Clocks<'_>> {
        let mut hosts = BTreeMap::<_, (_, u64)>::new();
        for definitions in self.processes().iter().map(|process| process.definitions()) {
            let (error, stepped) = hosts.entry(&definitions.process.host).or_default();
            *error = definitions.calendar_error.max(*error);
            *stepped = definitions.clock.stepped_nanos().max(*stepped);
        }
        let hosts = Vec::from_iter(hosts.into_iter().map(|(host, (error, stepped_ns))| {
            let bound = error.filter(|error| !error.unsynchronised).map(|error| error.max_error_ns);
            HostClock {
                host,
                synchronised: error.map(|error| !error.unsynchronised),
                max_error_ns: bound.map(|bound| bound.saturating_add(stepped_ns)),
                stepped_ns,
            }
        }));
        let errors: Option<Vec<_>> = hosts.iter().map(|host| host.max_error_ns).collect();
        let uncertainty_ns = errors.map(|mut errors| {
            errors.sort_unstable();
            errors.into_iter().rev().take(2).fold(0, u64::saturating_add)
        });
        self.has_several_hosts().then_some(Clocks { uncertainty_ns, hosts })
    }
}

impl Clocks<'_> {
    pub(super) fn warnings(&self) -> Vec<String> {
        let named = |is_meant: &dyn Fn(&HostClock) -> bool| {
            let mut hosts = self.hosts.iter().filter(|host| is_meant(host));
            Some(match (hosts.next()?.host, hosts.count() as u64) {
                (first, 0) => first.to_owned(),
                (first, more) => format!("{first} and {}", counted(more, "other host")),
            })
        };
        let unsynchronised = named(&|host| host.synchronised == Some(false)).map(|hosts| {
            format!("the clock of {hosts} was not synchronised, so times of different hosts may be off by any amount; durations are right")
        });
        let stepped = named(&|host| host.stepped_ns > 0).map(|hosts| {
            let most = duration(self.hosts.iter().map(|host| host.stepped_ns).max().unwrap_or(0));
            format!("the clock of {hosts} jumped by up to {most} during the run; its times follow the last setting")
        });
        unsynchronised.into_iter().chain(stepped).collect()
    }
}
