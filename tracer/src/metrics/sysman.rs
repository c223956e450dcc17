//! Reads sysman, in the helper process.
//!
//! In the program's own process, `zesInit` would make its sysman calls succeed where they failed,
//! and Intel's GPU driver would stop taking the core handles that `ZES_ENABLE_SYSMAN` allows.

mod rising;
mod sensors;

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use xputrace_format::counters::{Card, CounterSet, Source};
use ze_sys::*;

use self::sensors::Sensor;
use super::{START_LIMIT, answer, survey};
use crate::arrays::text;
use crate::os::{helper, process};
use crate::ze::{blank, filled, handles, ok};
use crate::{Dispatch, Handle, stack};

/// The helper's first line: a set for each card, or why there is none.
pub(super) type Greeting = Result<Vec<CounterSet>, String>;
/// Each later line: the nanoseconds since the last, and each set's values.
pub(super) type Readings = (u64, Vec<Vec<Option<f64>>>);

pub(super) fn serve(
    load: impl FnOnce() -> Result<&'static Dispatch, String>,
    out: &mut impl Write,
) -> io::Result<()> {
    helper::limit_time(START_LIMIT);
    let (sets, mut cards): (Vec<_>, Vec<_>) = match load().and_then(cards) {
        Ok(cards) => cards.into_iter().unzip(),
        Err(why) => return answer(out, &Greeting::Err(why)),
    };
    let mut last = Instant::now();
    let mut read = || -> Readings {
        helper::limit_time(START_LIMIT);
        let length = last.elapsed();
        last += length;
        let micros = length.as_secs_f64() * 1e6;
        let of = |card: &mut Vec<Sensor>| card.iter_mut().flat_map(|read| read(micros)).collect();
        let values = cards.iter_mut().map(of).collect();
        helper::limit_time(Duration::ZERO);
        (length.as_nanos() as u64, values)
    };
    read();
    answer(out, &Greeting::Ok(sets))?;
    while io::stdin().read(&mut [0])? > 0 {
        answer(out, &read())?;
    }
    Ok(())
}

fn cards(next: &'static Dispatch) -> Result<Vec<(CounterSet, Vec<Sensor>)>, String> {
    // SAFETY: each handle comes from the call before, and each array has room for its count.
    let mut devices = Vec::from_iter(unsafe {
        let drivers =
            ok(next.zesInit(0)).map(|()| handles(|count, out| next.zesDriverGet(count, out)));
        let of = |driver| handles(|count, out| next.zesDeviceGet(driver, count, out));
        drivers.into_iter().flatten().flat_map(of)
    });
    if devices.is_empty() {
        // Before version 1.5 of the API, and only for whole cards.
        process::set_variable("ZES_ENABLE_SYSMAN", "1".as_ref());
        process::set_variable("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE".as_ref());
        process::remove_variable(super::ENABLING_VARIABLE);
        devices = survey::root_devices(next)?;
    }
    let cards = Vec::from_iter(devices.into_iter().filter_map(|device| card(next, device)));
    match cards.is_empty() {
        true => {
            Err("no device has a sensor that can be read; `xputrace doctor` checks the set-up"
                .into())
        }
        false => Ok(cards),
    }
}

fn card(next: &'static Dispatch, device: Handle) -> Option<(CounterSet, Vec<Sensor>)> {
    let mut blank = blank!(zes_device_properties_t, ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    blank.core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
    let pci = blank!(zes_pci_properties_t, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
    // SAFETY: the driver gave out the handle, and each struct is the one that its call fills.
    let (found, pci) = unsafe {
        let found = filled(blank, |out| next.zesDeviceGetProperties(device, out))?;
        (found, filled(pci, |out| next.zesDevicePciGetProperties(device, out)))
    };
    let names = [text(&found.core.name), text(&found.modelName)];
    let card = Card {
        name: names.into_iter().find(|name| !name.is_empty()).unwrap_or_default(),
        uuid: Some(stack::uuid(&found.core.uuid.id)),
        pci_address: (pci.map(|pci| pci.address))
            .map(|it| stack::pci_address([it.domain, it.bus, it.device, it.function])),
    };
    // SAFETY: the driver gave out the device.
    let (counters, sensors) = unsafe { sensors::of(next, device) };
    let (source, group, card) = (Source::Sysman, "sysman".into(), Some(card));
    let set = CounterSet { source, group, card, counters, ..CounterSet::default() };
    (!sensors.is_empty()).then_some((set, sensors))
}
