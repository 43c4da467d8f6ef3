//! Pairs an app's objects with its twin's, which show what in them comes from a secret.

use super::mask::{Masker, Twin};
use crate::fleet::{Entry, Rendering};
use crate::manifest::{Node, Object};
use crate::secrets::Redactor;

/// An object, and the twin's that corresponds to it.
#[derive(Clone, Copy)]
pub struct Paired<'a> {
    pub object: &'a Object,
    twin: Option<(&'a Object, &'a Redactor)>,
    /// See [`Twin::is_complete`].
    is_complete: bool,
}

impl<'a> Paired<'a> {
    /// The object's fields, masked. `normalized` gives them one order and spelling.
    pub fn masked(self, mask: &mut Masker, normalized: bool) -> anyhow::Result<Node<'a>> {
        let parse = |object: &'a Object| {
            let mut root = object.parse()?;
            if normalized {
                root.normalize();
            }
            anyhow::Ok(root)
        };
        let mut root = parse(self.object)?;
        let twin = self
            .twin
            .and_then(|(object, known)| Some((parse(object).ok()?, known)));
        let twin = twin.as_ref().map(|(node, known)| Twin {
            node,
            known,
            is_complete: self.is_complete,
        });
        mask.object(&mut root, self.object.identity(), twin);
        Ok(root)
    }
}

/// The objects of `entry`, in order. One whose name holds a secret is known by its template.
pub fn pair<'a>(entry: &'a Entry, twin: Option<&'a Rendering>) -> Vec<Paired<'a>> {
    let mut pairs = Vec::new();
    for (number, part) in entry.parts().iter().enumerate() {
        let twin = twin.and_then(|it| it.parts.get(number));
        let is_complete = twin.is_some_and(|it| it.stands_in_for(part));
        let twin = twin.map(|it| &it.rendered);
        let own = &part.rendered.objects;
        let find = |object: &'a Object| {
            let others = &twin?.objects;
            let siblings = |all: &'a [Object]| -> Vec<&'a Object> {
                let origin = |it: &'a Object| (&it.place().template, &it.identity().kind);
                all.iter()
                    .filter(|it| origin(it) == origin(object))
                    .collect()
            };
            let (own, others) = (siblings(own), siblings(others));
            let position = own.iter().position(|it| std::ptr::eq(*it, object))?;
            let in_place = others.get(position).filter(|_| own.len() == others.len());
            let is_namesake = |it: &&&Object| it.identity() == object.identity();
            let found = in_place
                .filter(is_namesake)
                .or(others.iter().find(is_namesake));
            Some((*found.or(in_place)?, &twin?.redactor))
        };
        pairs.extend(own.iter().map(|object| Paired {
            object,
            twin: find(object),
            is_complete,
        }));
    }
    pairs
}
