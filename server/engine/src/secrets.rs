//! The secrets in a window, and all else that must go no further through us.

use std::borrow::Cow;
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::OnceLock;

use keepsake_core::secrets::{self, Redactor, Secret};
use keepsake_core::{Checkpoint, Effect, Item, ItemId, Kind};
use serde::Serialize;

use crate::store::{archive, compactions, lineage, scratch, waiting};
use crate::{Engine, Error, Result, Snapshot};

/// A shorter `drop_always` text, such as "continue", is too common to hunt for in other items.
const DISTINCTIVE_BYTES: usize = 24;
const DROPPED: &str = "dropped text";

pub(crate) struct Scan {
    /// Each secret once, with the items that hold it.
    found: Vec<(Secret, Vec<ItemId>)>,
    /// Replaces the secrets alone.
    masker: Redactor,
    /// Also replaces what is `drop_always`.
    redactor: OnceLock<Redactor>,
}

/// A secret, without its value.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: &'static str,
    pub masked: String,
    pub fingerprint: String,
    pub items: Vec<ItemId>,
    /// The agent's files that still hold it. Only [`Engine::secrets`] looks.
    pub files: Vec<PathBuf>,
}

impl Snapshot {
    /// The window's items but for those that are `drop_always`.
    pub(crate) fn allowed_items(&self) -> impl DoubleEndedIterator<Item = &Item> {
        let treated = self.session.items.iter().zip(&self.treatments);
        treated.filter(|(_, treatment)| !treatment.is_forbidden()).map(|(item, _)| item)
    }

    fn counts_as_secret(&self, secret: &Secret) -> bool {
        self.settings.config.redact && (self.cleared.is_empty() || !self.cleared.contains(&secret.fingerprint()))
    }

    fn scan(&self) -> &Scan {
        self.scan.get_or_init(|| {
            let (mut found, mut places) = (Vec::<(Secret, Vec<ItemId>)>::new(), rustc_hash::FxHashMap::default());
            let in_items = self
                .session
                .items
                .iter()
                .flat_map(|item| secrets::in_item(item).into_iter().map(|secret| (secret, Some(item.id))));
            let elsewhere = secrets::in_text(&self.session.native.to_string()).into_iter().map(|secret| (secret, None));
            let repeated = self.inherited_secrets().iter().flat_map(|secret| {
                let holders = self.session.items.iter().filter(|item| item.full_text().contains(&secret.value));
                holders.map(|item| (secret.clone(), Some(item.id)))
            });
            for (secret, item) in
                in_items.chain(elsewhere).chain(repeated).filter(|(secret, _)| self.counts_as_secret(secret))
            {
                let place = *places.entry(secret.value.clone()).or_insert(found.len());
                if place == found.len() {
                    found.push((secret, Vec::new()));
                }
                let items = &mut found[place].1;
                items.extend(item.filter(|item| !items.contains(item)));
            }
            let masker = Redactor::new(found.iter().map(|(secret, _)| secret.labelled()));
            Scan { masker, found, redactor: OnceLock::new() }
        })
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |(secret, items): &(Secret, Vec<ItemId>)| Finding {
            kind: secret.rule,
            masked: secret.masked(),
            fingerprint: secret.fingerprint(),
            items: items.clone(),
            files: Vec::new(),
        };
        self.scan().found.iter().map(finding).collect()
    }

    /// The fingerprints that the user said are no secrets.
    pub fn cleared(&self) -> &[String] {
        &self.cleared
    }

    /// An item of the window with nothing forbidden in it, fit to show or to cache.
    pub fn shown(&self, index: usize) -> Item {
        let mut item = self.session.items[index].clone();
        if self.treatments[index].is_forbidden() {
            item.change_input(|_| Some("[dropped]".to_owned()));
            item.set_text("[dropped]");
            (item.effects, item.images) = Default::default();
        }
        self.redact([&mut item]);
        item
    }

    pub fn all_shown(&self) -> Vec<Item> {
        (0..self.session.items.len()).map(|index| self.shown(index)).collect()
    }

    /// Takes out all that this window shows to be forbidden, which an older item may not have given away.
    pub(crate) fn redact<'a>(&self, items: impl IntoIterator<Item = &'a mut Item>) {
        for item in items {
            self.scan().redactor.get_or_init(|| self.redactor(&[])).item(item);
        }
    }

    /// Replaces the secrets that can be seen in `text` itself, without scanning the window.
    pub fn without_own_secrets<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Redactor::new(
            secrets::in_text(text).iter().filter(|secret| self.counts_as_secret(secret)).map(Secret::labelled),
        )
        .text(text)
    }

    /// Replaces the secrets of the window and of `others`, and any repetition of a `drop_always` item.
    pub fn redactor(&self, others: &[Item]) -> Redactor {
        let more: Vec<Secret> =
            others.iter().flat_map(secrets::in_item).filter(|secret| self.counts_as_secret(secret)).collect();
        let secrets = self.scan().found.iter().map(|(secret, _)| secret).chain(&more).map(Secret::labelled);
        let dropped = self.session.items.iter().zip(&self.treatments).filter(|(_, treatment)| treatment.is_forbidden());
        let purged = self.marks.values().filter(|mark| mark.forbids());
        let echoes =
            purged.filter_map(|mark| mark.echo.as_ref()).filter_map(|echo| echo.text_in(self.item(echo.holder)?));
        let echoes = echoes.map(|text| (text, DROPPED.to_owned()));
        Redactor::new(secrets.chain(dropped.filter_map(|(item, _)| forbidden_text(item))).chain(echoes))
    }

    /// The start of `text` as one line, with no secret of the window in it, whole or cut short.
    pub(crate) fn safe_start(&self, text: &str, characters: usize) -> String {
        let cleaned = self.without_own_secrets(text);
        // Gauges need a title at each append, so only one that could hold a value is worth a scan of the window.
        let mut shown = cleaned.split_whitespace().scan(0, |length, word| {
            let start = std::mem::replace(length, *length + word.chars().count() + 1);
            (start < characters).then_some(word)
        });
        if !shown.any(secrets::could_be_value) {
            return keepsake_core::text::one_line(&cleaned, characters);
        }
        keepsake_core::text::one_line(&self.without_own_secrets(&self.scan().masker.text(text)), characters)
    }
}

/// The text of a `drop_always` item, if finding it elsewhere would mean a copy of it.
pub(crate) fn forbidden_text(item: &Item) -> Option<(String, String)> {
    // What a tool says after a change, and the agent's own notices, are the same for every item.
    let is_stock =
        item.effects.iter().any(|effect| matches!(effect, Effect::Edit { .. } | Effect::Todos(_) | Effect::Task(_)));
    let is_distinctive = item.text.trim().len() >= DISTINCTIVE_BYTES && !is_stock && item.kind != Kind::Summary;
    is_distinctive.then(|| (item.text.trim().to_owned(), DROPPED.to_owned()))
}

impl Engine {
    /// The secrets of this window and of those that it continues. A compaction hides them, and they still need rotating.
    pub fn secrets(&self, snapshot: &Snapshot) -> Result<Vec<Finding>> {
        let earlier = self.earlier_windows(snapshot).map_while(Result::ok).inspect(|it| it.inherited.skip_secrets());
        let mut sources: Vec<String> = self.history(snapshot)?.into_iter().filter_map(|past| past.source).collect();
        sources.dedup();
        let others = sources.iter().filter(|id| **id != snapshot.location.id);
        let others = others.filter_map(|id| self.snapshot(&self.locate(id).ok()?).ok());
        let mut findings = self.secrets_in_window(snapshot);
        for finding in earlier.chain(others).flat_map(|window| self.secrets_in_window(&window)) {
            if findings.iter().all(|known| known.fingerprint != finding.fingerprint) {
                findings.push(finding);
            }
        }
        Ok(findings)
    }

    /// Each with the agent's files that hold a copy.
    fn secrets_in_window(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let mut findings = snapshot.findings();
        let finders: Vec<Redactor> =
            snapshot.scan().found.iter().map(|(secret, _)| Redactor::new([secret.labelled()])).collect();
        let files =
            if findings.is_empty() { Vec::new() } else { snapshot.agent.copies(&self.environment, &snapshot.location) };
        for path in files {
            let Ok(file) = std::fs::File::open(&path) else { continue };
            let lines = std::io::BufReader::new(file).split(b'\n').map_while(Result::ok);
            for line in lines.filter(|line| snapshot.scan().masker.leaks(line).is_some()) {
                for (finding, finder) in findings.iter_mut().zip(&finders) {
                    if finding.files.last() != Some(&path) && finder.leaks(&line).is_some() {
                        finding.files.push(path.clone());
                    }
                }
            }
        }
        findings
    }

    /// Says that a detected value is not a secret in this project, or takes that back.
    pub fn clear_secret(&self, snapshot: &Snapshot, fingerprint: &str, is_cleared: bool) -> Result<()> {
        let is_known = self
            .secrets(snapshot)?
            .iter()
            .map(|finding| &finding.fingerprint)
            .chain(&snapshot.cleared)
            .any(|known| known == fingerprint);
        if !is_known {
            return Err(Error::new(format!("No secret in this session has the fingerprint {fingerprint:?}"))
                .hint("`keepsake secrets` lists them."));
        }
        self.erase(|db| {
            lineage::set_cleared(db, &snapshot.settings.root, fingerprint, is_cleared)?;
            scratch::clear(db)?;
            snapshot.lineage.iter().try_for_each(|lineage| waiting::delete_quoting(db, *lineage))?;
            let Some(lineage) = snapshot.lineage.filter(|_| !is_cleared) else { return Ok(()) };
            let mut values = Vec::new();
            archive::filter(db, lineage, |item| {
                values.extend(
                    secrets::in_item(item)
                        .iter()
                        .filter(|secret| secret.fingerprint() == fingerprint)
                        .map(Secret::labelled),
                );
                false
            })?;
            crate::purge::copies(db, lineage, &Redactor::new(values), &[])
        })
    }

    /// A digest without what has been forbidden since it was handed over, unless there is nothing to go by.
    pub(crate) fn permitted_digest(&self, snapshot: &Snapshot, id: ItemId) -> Result<Option<String>> {
        let Some(lineage) = snapshot.lineage else { return Ok(None) };
        let (digest, gone): (_, Vec<Item>) = match self.store.read(|db| compactions::digest(db, id))? {
            // A mark has purged our copy already. A rule may not have yet.
            Some(digest) if !snapshot.settings.can_forbid() => return Ok(Some(digest)),
            Some(digest) => {
                let ruled_out = self.store.read(|db| archive::filter(db, lineage, |item| snapshot.forbids(item)))?;
                (digest, ruled_out.into_iter().map(|(_, item)| item).collect())
            }
            // After `forget` there is only the agent's copy, and of a forbidden item only its id.
            None => {
                let marked = snapshot.marks.iter().filter(|(_, mark)| mark.forbids());
                let gone: Vec<Item> =
                    marked.map(|(id, _)| Item { id: *id, ..Item::new(Kind::Injected, &[], "") }).collect();
                let Some(digest) = snapshot.item(id).filter(|_| !gone.is_empty()) else { return Ok(None) };
                (digest.text.to_string(), gone)
            }
        };
        let mut checkpoint = Checkpoint::parse(&digest);
        gone.iter().for_each(|item| checkpoint.forget(item));
        Ok(Some(checkpoint.render(id, snapshot.settings.config.archive)))
    }
}
