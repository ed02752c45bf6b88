//! `doctor`.

use keepsake_core::text::counted;
use keepsake_engine::doctor::{Check, Health};
use keepsake_engine::{Error, Result};

use super::Context;
use super::output::{AMBER, CYAN, DIM, GREEN, PLAIN, RED, name_of, table};

pub fn run(context: &Context) -> Result<()> {
    let checks = context.engine.doctor(crate::bundle::of);
    context.print(&checks, |checks| table(["", "", "", ""], checks.iter().flat_map(rows)))?;
    match checks.iter().filter(|check| check.health == Health::Fault).count() {
        0 => Ok(()),
        faults => Err(Error::new(format!("Found {}", counted(faults, "fault")))),
    }
}

fn rows(check: &Check) -> impl Iterator<Item = [(anstyle::Style, String); 4]> {
    let style = match check.health {
        Health::Ok => GREEN,
        Health::Note => AMBER,
        Health::Fault => RED,
    };
    let finding = [
        (style, name_of(check.health)),
        (PLAIN, check.subject.to_owned()),
        (DIM, check.check.to_owned()),
        (PLAIN, check.message.clone()),
    ];
    let blank = || (PLAIN, String::new());
    std::iter::once(finding).chain(check.fix.clone().map(|fix| [blank(), blank(), blank(), (CYAN, fix)]))
}
