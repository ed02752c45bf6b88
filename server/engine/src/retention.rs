//! When archives are deleted: after their sessions are gone, or past the user's limits.

use std::path::{Path, PathBuf};
use std::time::Duration;

use keepsake_core::State;
use keepsake_core::text::counted;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::store::holdings::{self, Holding};
use crate::store::index::{self, Holder};
use crate::store::{archive, lineage, now, packs};
use crate::{Engine, Location, Result, Scope, Snapshot, files};

const DAY_MILLISECONDS: i64 = 24 * 60 * 60 * 1000;
/// Its time of change is that of the last sweep.
const SWEPT_FILE: &str = "swept";

/// What the store holds for one lineage, and what a sweep does with it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    pub sessions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    pub items: u32,
    pub bytes: i64,
    pub delete: bool,
    pub reason: String,
}

/// An agent's name, a session's id and its path.
type Member = (String, String, PathBuf);

struct Held {
    holding: Holding,
    members: Vec<Member>,
    readable: Vec<i64>,
    presence: Presence,
}

#[derive(Default)]
struct Presence {
    /// False only where every session is certainly gone.
    may_exist: bool,
    is_running: bool,
    /// When a session last changed.
    time: i64,
}

impl Archive {
    pub fn size(&self) -> String {
        match self.bytes {
            ..1_000_000 => format!("{:.0} kB", (self.bytes as f64 / 1e3).ceil()),
            bytes => format!("{:.1} MB", bytes as f64 / 1e6),
        }
    }
}

impl Engine {
    /// How many other sessions have an archive.
    pub fn other_archives(&self, snapshot: &Snapshot) -> Result<u32> {
        self.store.read(|db| {
            let own = snapshot.lineage.map(|lineage| archive::readable(db, lineage)).transpose()?;
            holdings::count_others(db, &own.unwrap_or_default())
        })
    }

    /// Lists every archive, newest first, and unless it `is_dry` deletes those that are due.
    pub fn sweep(&self, is_dry: bool) -> Result<Vec<Archive>> {
        let settings = self.settings(None);
        settings.require_valid()?;
        if !is_dry {
            self.purge_all_by_rules()?;
        }
        let limits = &settings.config.retention;
        let (mut all, packed) = self.store.read(|db| {
            let held = |holding: Holding| {
                let (members, readable) =
                    (lineage::members(db, holding.lineage)?, archive::readable(db, holding.lineage)?);
                Ok(Held { holding, members, readable, presence: Presence::default() })
            };
            let packed: Vec<i64> = packs::all(db)?.iter().filter_map(|pack| pack.lineage).collect();
            Ok((holdings::all(db)?.into_iter().map(held).collect::<rusqlite::Result<Vec<Held>>>()?, packed))
        })?;
        self.look_for_sessions(&mut all);
        all.sort_by_key(|held| std::cmp::Reverse(held.presence.time));
        let read_by = |reads: &dyn Fn(&Held) -> bool| -> FxHashSet<i64> {
            all.iter().filter(|held| reads(held)).flat_map(|held| held.readable.iter().copied()).collect()
        };
        let in_packs = read_by(&|held| packed.contains(&held.holding.lineage));
        let (running, wanted) = (read_by(&|it| it.presence.is_running), read_by(&|it| it.presence.may_exist));

        let (mut archives, mut orphans, mut whole, mut trimmed) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (now, mut count, mut bytes) = (now(), 0, 0);
        for Held { holding, members, presence, .. } in &all {
            let id = holding.lineage;
            let since = (!wanted.contains(&id) && !in_packs.contains(&id)).then(|| holding.orphaned.unwrap_or(now));
            orphans.extend((since != holding.orphaned).then_some((id, since)));
            let days_left = since.map(|since| i64::from(limits.gone_days) - (now - since) / DAY_MILLISECONDS);
            (count, bytes) = (count + i64::from(holding.unmarked_bytes > 0), bytes + holding.bytes);
            let measures = [
                ("max_age_days", limits.max_age_days, now - presence.time, DAY_MILLISECONDS),
                ("max_sessions", limits.max_sessions, count, 1),
                ("max_megabytes", limits.max_megabytes, bytes, 1_000_000),
            ];
            let passed =
                measures.iter().find(|(_, most, value, unit)| most.is_some_and(|it| *value > i64::from(it) * unit));
            let (fate, reason) = match (days_left, passed) {
                _ if running.contains(&id) => (None, "a running session uses it".to_owned()),
                _ if in_packs.contains(&id) => (None, "a pack refers to it".to_owned()),
                (Some(..=0), _) => (Some(&mut whole), "its sessions are gone".to_owned()),
                (_, Some((limit, ..))) if holding.unmarked_bytes > 0 => (Some(&mut trimmed), format!("past {limit}")),
                (Some(days), _) => (None, format!("its sessions are gone; {} left", counted(days as usize, "day"))),
                _ => (None, "a session refers to it".to_owned()),
            };
            let (delete, sessions) = (fate.map(|list| list.push(id)).is_some(), members.iter().map(|it| it.1.clone()));
            let Holding { items, bytes, ref project, .. } = *holding;
            archives.push(Archive {
                sessions: sessions.collect(),
                project: project.clone(),
                items,
                bytes,
                delete,
                reason,
            });
        }
        if !is_dry && self.data_folder.join(crate::STORE_FILE).exists() {
            self.store.write(|db| {
                crate::store::scratch::expire_plans(db)?;
                orphans.iter().try_for_each(|(id, since)| holdings::set_orphaned(db, *id, *since))
            })?;
        }
        if !is_dry && archives.iter().any(|archive| archive.delete) {
            self.erase(|db| holdings::delete(db, &whole, &trimmed))?;
            self.store.shrink()?;
        }
        Ok(archives)
    }

    /// Sweeps at most once a day. A failure costs only disk space, so it is logged.
    pub fn sweep_if_due(&self) {
        let stamp = self.data_folder.join(SWEPT_FILE);
        let age = stamp.metadata().and_then(|file| file.modified()).ok().map(|time| time.elapsed().unwrap_or_default());
        let is_due = age.is_none_or(|age| age > Duration::from_millis(DAY_MILLISECONDS as u64));
        if is_due && self.data_folder.join(crate::STORE_FILE).exists() {
            // A store without the file is new, and has nothing to sweep.
            let swept = files::replace(&stamp, b"").and_then(|()| age.map(|_| self.sweep(false)).transpose());
            swept.map(drop).unwrap_or_else(|error| tracing::debug!("the archives were not swept: {error}"));
        }
    }

    fn purge_all_by_rules(&self) -> Result<()> {
        let mut has_purged = false;
        for Holder { lineage, .. } in self.store.read(index::holders)? {
            if !self.store.read(|db| self.ruled_out(db, lineage))?.is_empty() {
                has_purged |= self.store.write(|db| self.purge_by_rules(db, lineage))?;
            }
        }
        if has_purged { self.scrub() } else { Ok(()) }
    }

    fn look_for_sessions(&self, all: &mut [Held]) {
        let listed = if all.is_empty() { Vec::new() } else { self.find(Scope::Machine).locations };
        for Held { holding, members, presence, .. } in all {
            presence.time = holding.time;
            for member @ (name, id, path) in &*members {
                // A later keepsake may know agents that this one does not.
                let Ok(agent) = keepsake_agents::named(name) else {
                    presence.may_exist = true;
                    continue;
                };
                let known = listed.iter().find(|location| location.agent == name && location.id == *id).cloned();
                let is_there = known.is_some() || !self.is_gone(member, holding.project.as_deref(), &listed);
                presence.may_exist |= is_there;
                presence.is_running |= self.is_leased(name, id);
                let location = known.or_else(|| Location::of_file(agent.name(), id.clone(), path.clone()).ok());
                if let Some(location) = location.filter(|_| is_there) {
                    let states = agent.states(&self.environment, &[(&location, false)]);
                    presence.is_running |= states.iter().any(|state| *state != State::Ended);
                    let changed = jiff::Timestamp::try_from(location.modified).unwrap_or_default();
                    presence.time = presence.time.max(changed.as_millisecond());
                }
            }
        }
    }

    /// Whether the place where an unlisted session was can be read, and lacks it.
    fn is_gone(&self, (name, id, path): &Member, project: Option<&str>, listed: &[Location]) -> bool {
        let Ok(agent) = keepsake_agents::named(name) else { return false };
        let project = Path::new(project.unwrap_or_default());
        let is_agents_folder = |folder: &Path| {
            let mut stores = agent.stores(&self.environment, project).into_iter();
            stores.any(|store| store != project && store != folder && folder.starts_with(store))
        };
        let is_absent = match path.try_exists() {
            // A database outlives its sessions. That others are listed from it shows that it was read.
            Ok(true) => listed.iter().any(|location| location.path == *path),
            // Any other empty folder may be where a drive is not mounted.
            Ok(false) => path.parent().is_some_and(|folder| {
                folder.read_dir().is_ok_and(|mut entries| entries.next().is_some() || is_agents_folder(folder))
            }),
            Err(_) => false,
        };
        is_absent && agent.find(&self.environment, Scope::IdPrefix(id)).is_ok_and(|found| found.is_empty())
    }
}
