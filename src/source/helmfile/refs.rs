//! `resolve-refs`: has helmfile's vals resolve the `ref+…` values of a plain chart.
//!
//! Only the texts that hold a reference go to helmfile, and only they are replaced, so that helm
//! reads all else as it was written.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::broker::Broker;
use super::stderr;
use crate::chart::Embedded;
use crate::release::Input;
use crate::request::Error;
use crate::source::Context;
use crate::source::templater::{ChartRef, Order, Templater};
use crate::text;
use crate::workspace::Kind;

/// It stands in the app's directory, which is where relative paths in references start.
const HELMFILE: &str = ".tiphys-refs.yaml.gotmpl";
const VALUES: &str = "values.yaml";
const ANSWER: &str = "tiphys-answer-";

/// A chart's release, with the references in its value files and in its own `values.yaml` resolved.
pub fn resolve_refs<'a>(
    context: &'a Context<'a>,
    mut order: Order,
) -> BoxFuture<'a, Result<Order, Error>> {
    Box::pin(async move {
        let (target, loader) = (&context.target, &context.loader);
        if order
            .flags
            .flags()
            .any(|(_, value)| value.is_some_and(is_reference))
        {
            return Err(Error::Input(
                "resolve-refs does not apply to set and set-string, which would put a secret on helm's command line; \
                 move the reference to the values parameter"
                    .into(),
            ));
        }
        let mut files = std::mem::take(&mut order.added);
        let is_local = matches!(order.chart, ChartRef::Here(_));
        let has_own = is_local && target.tree().has(&target.dir.join(VALUES), Kind::File);
        if has_own {
            files.extend(loader.listed(target, &[VALUES.into()]).await?);
        }
        order.added = resolve(context, files).await?;
        if let ChartRef::Here(chart) = &order.chart
            && let Some(own) = order.added.pop_if(|_| has_own)
        {
            let (path, bytes) = (VALUES.into(), own.bytes);
            let templater = Templater::new(context)?;
            order.chart = templater
                .replace(chart.clone(), Embedded { path, bytes })
                .await?;
        }
        Ok(order)
    })
}

fn is_reference(text: &str) -> bool {
    text.split_once("ref+")
        .is_some_and(|(_, rest)| rest.contains("://"))
}

async fn resolve(context: &Context<'_>, mut files: Vec<Input>) -> Result<Vec<Input>, Error> {
    let (mut asked, mut places) = (BTreeMap::new(), Vec::new());
    for file in &files {
        // A `set-file` is text and not YAML, and helmfile does not look into one either.
        let found = match file.key {
            Some(_) => Ok(Vec::new()),
            None => references(&text::decode(&file.bytes)),
        };
        let found = found.map_err(|line| {
            Error::Input(format!("{} is not valid YAML at line {line}", file.name))
        })?;
        let mut key_of = |reference| {
            let key = format!("r{}", asked.len());
            asked.entry(reference).or_insert(key).clone()
        };
        let found = found.into_iter().map(|(span, text)| (span, key_of(text)));
        places.push(found.collect::<Vec<_>>());
    }
    if asked.is_empty() {
        return Ok(files);
    }
    let questions = asked.into_iter().map(|(text, key)| (key, text.into()));
    let answers = ask(context, questions.collect()).await?;
    for (file, places) in files.iter_mut().zip(places).filter(|it| !it.1.is_empty()) {
        let mut yaml = text::decode(&file.bytes).into_owned();
        for (span, key) in places.into_iter().rev() {
            // vals gives null for a path that the secret does not have.
            let Some(answer) = answers.get(&key).filter(|answer| !answer.is_null()) else {
                let line = yaml[..span.start].matches('\n').count() + 1;
                return Err(Error::Input(format!(
                    "the reference at line {line} of {} gave no value; check what follows its #",
                    file.name
                )));
            };
            context.loader.secrets.redactor().add_within(answer);
            yaml.replace_range(span, &text::json_as_yaml(answer));
        }
        file.bytes = yaml.into();
    }
    Ok(files)
}

/// Each scalar that holds a reference, and where it is written. The error is a line.
fn references(yaml: &str) -> Result<Vec<(Range<usize>, String)>, usize> {
    let mut found = Vec::new();
    if !yaml.contains("ref+") {
        return Ok(found);
    }
    let mut previous = 0;
    let options = granit_parser::options! { emit_comments: false, };
    for next in Parser::new_from_str_with_options(yaml, options) {
        let (event, span) = next.map_err(|error| error.marker().line())?;
        let range = span.byte_range().ok_or(span.start.line())?;
        if let Event::Scalar { value, style, .. } = event
            && is_reference(&value)
        {
            // A block's span leaves out its header, and takes in the next line's indentation.
            let is_block = matches!(
                style,
                ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }
            );
            let header = is_block.then(|| header(yaml, previous..range.start));
            let end = range.start + yaml[range.clone()].trim_end().len();
            found.push((header.unwrap_or(range.start)..end, value.into_owned()));
        }
        previous = range.end;
    }
    Ok(found)
}

/// Where the `|` or `>` of a block stands, in the text between the last node and the block's own.
fn header(yaml: &str, gap: Range<usize>) -> usize {
    let mut at = gap.start;
    for line in yaml
        .get(gap.clone())
        .unwrap_or_default()
        .split_inclusive('\n')
    {
        let code = line.split('#').next().unwrap_or_default();
        if let Some(indicator) = code.find(['|', '>']) {
            return at + indicator;
        }
        at += line.len();
    }
    gap.end
}

async fn ask(context: &Context<'_>, questions: Map<String, Value>) -> Result<Value, Error> {
    let target = &context.target;
    let (broker, environment, listener) = Broker::open(context).await?;

    let questions = BASE64_STANDARD.encode(text::json_as_yaml(&questions.into()));
    let helmfile = format!(
        "values:\n- answer: {ANSWER}{{{{ \"{questions}\" | b64dec | fromYaml | expandSecretRefs | toJson | b64enc }}}}\n\
         releases: [{{name: refs, chart: none}}]\n"
    );
    let path = target.dir.join(HELMFILE);
    target.tree().write(&path, helmfile.as_bytes())?;
    let args = ["build", "--environment=default", "--file", HELMFILE];
    let work = broker.run(&environment, args.map(Into::into).into(), false);
    let output = broker.serve(listener, work).await?;
    if !output.status.success() {
        return Err(
            match stderr::explain(&environment, &output, broker.take_ledger()) {
                Error::Program(said) => {
                    let cause = said.split_once("error calling expandSecretRefs: ");
                    Error::Program(format!("resolve-refs: {}", cause.map_or(&*said, |it| it.1)))
                }
                ours => ours,
            },
        );
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let answer = printed.split_once(ANSWER).and_then(|(_, rest)| {
        let json = BASE64_STANDARD.decode(rest.lines().next()?).ok()?;
        serde_json::from_slice(&json).ok()
    });
    answer.ok_or(Error::Program(
        "resolve-refs: helmfile did not print the values; use a supported version".into(),
    ))
}
