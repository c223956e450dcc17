//! Types that are given by hand, where an API's conventions would lead to a wrong one.
//!
//! A line is `OWNER MEMBER TYPE`. The first two are regular expressions for a function or struct
//! and for its parameter or field; the member `*` stands for every pointer. The first match holds.

use std::cell::Cell;

use anyhow::{Context, Result, bail};
use regex::Regex;
use xputrace_schema::Type;

use crate::c::Member;

pub struct Overrides(Vec<Override>);

struct Override {
    line: &'static str,
    owner: Regex,
    /// `None` for every pointer.
    member: Option<Regex>,
    ty: Type,
    used: Cell<bool>,
}

impl Overrides {
    pub fn parse(texts: &[&'static str]) -> Result<Self> {
        let lines = texts.iter().flat_map(|text| text.lines());
        lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| Override::parse(line).with_context(|| format!("in the override `{line}`")))
            .collect::<Result<_>>()
            .map(Overrides)
    }

    pub fn get(&self, owner: &str, member: &Member) -> Option<Type> {
        let found = self.0.iter().find(|entry| entry.matches(owner, member))?;
        found.used.set(true);
        Some(found.ty.clone())
    }

    /// A renamed parameter would otherwise lose its override unnoticed.
    pub fn ensure_all_used(&self) -> Result<()> {
        match self.0.iter().find(|entry| !entry.used.get()) {
            Some(unused) => {
                bail!("the override `{}` matches nothing in these headers", unused.line)
            }
            None => Ok(()),
        }
    }
}

impl Override {
    fn parse(line: &'static str) -> Result<Self> {
        let (owner, rest) = line.split_once(' ').context("no member")?;
        let (member, ty) = rest.trim_start().split_once(' ').context("no type")?;
        Ok(Override {
            line,
            owner: whole_name(owner)?,
            member: (member != "*").then(|| whole_name(member)).transpose()?,
            ty: ty.parse()?,
            used: Cell::new(false),
        })
    }

    fn matches(&self, owner: &str, member: &Member) -> bool {
        self.owner.is_match(owner)
            && match &self.member {
                Some(pattern) => pattern.is_match(&member.name),
                None => member.ty.pointee().is_some(),
            }
    }
}

/// Compiles a pattern that must match a name from start to end.
pub fn whole_name(pattern: &str) -> Result<Regex> {
    Ok(Regex::new(&format!("^(?:{pattern})$"))?)
}
