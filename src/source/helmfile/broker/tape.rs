//! Keeps the helm calls of one run of helmfile, and makes them again for a later request.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::made::{Blob, Blobs, Made};
use super::{Answer, Broker, Caller, Error, lock};
use crate::config::Env;
use crate::digest::{self, Digest};
use crate::helm::Invocation;
use crate::release::Rehearsal;
use crate::source::helmfile::command::OWN_CALL;
use crate::source::helmfile::spelling::Spelling;
use crate::source::helmfile::unseen::{self, Signs};
use crate::task::blocking;
use crate::workspace::lexical;

/// One helm call, in the words of [`Spelling::general`].
pub struct Taped {
    cwd: String,
    pub args: Vec<String>,
    /// The variables that helmfile added to its own.
    env: Vec<(String, String)>,
    /// What was read from the caller's streams.
    pub streams: Vec<Blob>,
    /// What helmfile had made at the paths that the call names.
    pub made: Vec<Made>,
    /// The SHA-256 of what it printed, or the key of the release that helm rendered in its place.
    pub answer: Digest,
    /// Whether helmfile would look for `ref+` values in what it printed.
    pub answer_has_refs: bool,
}

impl Taped {
    fn words(&self) -> Vec<String> {
        let call = Invocation::parse(&self.args);
        call.positionals().into_iter().map(Into::into).collect()
    }

    pub fn renders(&self) -> bool {
        self.words().first().is_some_and(|word| word == "template")
    }

    /// Whether it is the last `helm template` of a release, whose output helmfile never sees.
    pub fn is_final(&self) -> bool {
        self.renders() && self.args.contains(&format!("--{OWN_CALL}"))
    }

    pub fn decrypts(&self) -> bool {
        matches!(&self.words()[..], [plugin, verb, ..] if plugin == "secrets" && verb != "template")
    }

    /// Such as "helm pull".
    pub fn name(&self) -> String {
        match &self.words()[..] {
            [_, _, file, ..] if self.decrypts() => {
                let below = file.split_once("/tree/repo/");
                below.map_or("an encrypted file", |(_, file)| file).into()
            }
            [verb, ..] => format!("the outcome of helm {verb}"),
            [] => "the outcome of helm".into(),
        }
    }

    pub fn size(&self) -> usize {
        let texts = self.args.iter().chain(self.env.iter().map(|it| &it.1));
        let streams = self.streams.iter().map(|bytes| bytes.len());
        let sizes = texts.map(|text| text.len() + 32).chain(streams);
        256 + sizes.chain(self.made.iter().map(Made::size)).sum::<usize>()
    }
}

/// The calls of one run, in the order in which they were answered.
pub struct Tape {
    pub spelling: Spelling,
    env: Env,
    pub calls: Vec<Taped>,
    pub blobs: Blobs,
    pub size: usize,
    /// Those in what the calls printed.
    pub signs: Signs,
    /// Why it must not be replayed. It reads on from "it".
    pub unfit: Option<String>,
}

impl Tape {
    fn spoil(&mut self, why: impl Into<String>) {
        self.unfit.get_or_insert(why.into());
        (self.calls, self.blobs) = Default::default();
    }
}

/// What a call was answered with in a replay.
pub struct Again {
    /// As [`Taped::answer`].
    pub digest: Digest,
    pub printed: Bytes,
}

impl Broker {
    /// Keeps the calls from now on. `env` is helmfile's.
    pub fn start_tape(&self, spelling: &Spelling, env: &Env) {
        *lock(&self.tape) = Some(Tape {
            spelling: spelling.clone(),
            env: env.clone(),
            calls: Vec::new(),
            blobs: Blobs::new(),
            size: 0,
            signs: Signs::default(),
            unfit: None,
        });
    }

    /// Keeps the run from being replayed. `why` reads on from "it".
    pub(super) fn spoil_tape(&self, why: &str) {
        lock(&self.tape).iter_mut().for_each(|tape| tape.spoil(why));
    }

    pub fn take_tape(&self) -> Option<Tape> {
        let (tape, env) = (lock(&self.tape).take()?, Env::default());
        Some(Tape { env, ..tape })
    }

    /// [`Self::answer`], kept on the tape if there is one.
    pub(super) async fn answer_on_tape(
        &self,
        caller: &mut Caller,
        args: Vec<String>,
    ) -> Result<Answer, Error> {
        let call = Invocation::parse(&args);
        let spelling = lock(&self.tape)
            .as_ref()
            .and_then(|tape| tape.unfit.is_none().then(|| tape.spelling.clone()));
        let Some(spelling) = spelling else {
            return self.answer(caller, call).await;
        };
        let made = self.made_for(caller, &call, &spelling).await;
        caller.rehearsal = Some(Arc::new(Rehearsal::default()));
        let answer = self.answer(caller, call).await;

        let mut tape = lock(&self.tape);
        let Some(tape) = tape.as_mut().filter(|tape| tape.unfit.is_none()) else {
            return answer;
        };
        let (printed, (made, blobs)) = match (&answer, made) {
            (Ok(Answer::Print(printed)), Ok(made)) => (printed, made),
            (_, made) => {
                tape.spoil(made.err().unwrap_or(
                    "makes a helm call that fails, or that only the real helm answers".into(),
                ));
                return answer;
            }
        };
        let general = |text: &str| spelling.general(text);
        let added = caller.env.iter();
        let added = added.filter(|(name, value)| tape.env.get(name).unwrap_or_default() != *value);
        let taped = Taped {
            cwd: general(&caller.cwd.to_string_lossy()),
            args: args.iter().map(|arg| general(arg)).collect(),
            env: added
                .map(|(name, value)| (name.into(), general(value)))
                .collect(),
            streams: std::mem::take(&mut caller.streams),
            made,
            answer: self.digest_of(caller, printed),
            answer_has_refs: unseen::has_refs(printed),
        };
        tape.signs.add(printed, || taped.name());
        for (digest, blob) in blobs {
            let size = blob.len();
            if tape.blobs.insert(digest, blob).is_none() {
                tape.size += size;
            }
        }
        tape.size += taped.size();
        tape.calls.push(taped);
        if tape.size as u64 > self.target.scope.config.limits.recording_cache_size {
            tape.spoil(TOO_LARGE);
        }
        answer
    }

    /// Takes what helmfile itself has made at each path that a word of the call could name.
    async fn made_for(
        &self,
        caller: &Caller,
        call: &Invocation,
        spelling: &Spelling,
    ) -> Result<(Vec<Made>, Blobs), String> {
        let words = call.positionals();
        // A pull reads nothing at its destination, where another may be writing.
        if matches!(words.first(), Some(&("pull" | "fetch"))) {
            return Ok(Default::default());
        }
        let values = call.flags().filter_map(|(_, value)| value);
        let pieces = values.flat_map(|value| value.split([',', '=']).chain([value]));
        let named = words.iter().copied().chain(pieces);
        let named: BTreeSet<PathBuf> = named
            .filter(|word| !word.is_empty())
            .map(|word| lexical(&caller.cwd.join(word)))
            .filter(|path| path.starts_with(self.target.tree().root()))
            .collect();
        let mut roots: Vec<PathBuf> = Vec::new();
        for path in named {
            let has_made = self.target.workspace.watch().has_made(&path);
            if has_made.map_err(|unfit| unfit.to_string())?
                && !roots.last().is_some_and(|root| path.starts_with(root))
            {
                roots.push(path);
            }
        }
        if roots.is_empty() {
            return Ok(Default::default());
        }
        let (target, spelling) = (self.target.clone(), spelling.clone());
        blocking(move || {
            let mut blobs = Blobs::new();
            let take = |root: &PathBuf| Made::take(&target, &spelling, root, &mut blobs);
            let made: Option<Vec<Made>> = roots.iter().map(take).collect();
            Ok((made.ok_or(TOO_LARGE)?, blobs))
        })
        .await
    }

    fn digest_of(&self, caller: &Caller, printed: &[u8]) -> Digest {
        let key = caller.rehearsal.as_ref().and_then(|it| it.key.get());
        let marker = format!("\n{}", self.marker());
        let printed = printed.strip_prefix(marker.as_bytes()).unwrap_or(printed);
        key.copied().unwrap_or_else(|| digest::of(printed))
    }

    /// Makes a call of an earlier request, whose files are back in place. `None` if only the real
    /// helm could answer. A render that helmfile would read is not made: its key stands for it.
    pub async fn call_again(
        &self,
        taped: &Taped,
        spelling: &Spelling,
        env: &Env,
    ) -> Result<Option<Again>, Error> {
        let added = taped.env.iter();
        let added = added.map(|(name, value)| (name.clone(), spelling.own(value)));
        let own = env.iter().map(|(name, value)| (name.into(), value.into()));
        let cwd = spelling.own(&taped.cwd).into();
        let mut caller = Caller::replayed(cwd, own.chain(added).collect(), &taped.streams);
        let call = Invocation::parse(taped.args.iter().map(|arg| spelling.own(arg)));
        Ok(match self.answer(&mut caller, call).await? {
            Answer::Print(printed) => Some(Again {
                digest: self.digest_of(&caller, &printed),
                printed,
            }),
            _ => None,
        })
    }
}

const TOO_LARGE: &str = "makes files that do not fit in limits.recordingCacheSize";
