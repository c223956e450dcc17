//! Says whether `record --metrics` can work.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::finding::{Finding, Search};
use crate::commands::metrics::survey;

#[derive(Serialize)]
pub struct Metrics {
    pub groups: BTreeSet<String>,
    pub failure: Option<String>,
}

/// Tracing works without them, so what stops them is a warning.
pub fn examine(findings: &mut Vec<Finding>) -> Result<Metrics> {
    let survey = survey()?;
    let search = Search::new("hardware metrics", "Level Zero, with ZET_ENABLE_METRICS=1");
    findings
        .extend(survey.obstacles.iter().map(|why| search.explained("no_metrics", why).lesser()));
    let groups = survey.devices.into_iter().flat_map(|device| device.groups);
    Ok(Metrics { groups: groups.map(|group| group.name).collect(), failure: survey.failure })
}
