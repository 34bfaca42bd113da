//! From paths to documents: folders, standard input, streams of YAML or JSON, and lists.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::place::{Place, Span};
use super::source::Source;
use super::yaml::{Builder, Tree};
use super::{Document, MAX_FILE_BYTES, Problem};

/// Every document of the given files and folders, in order. `-` is standard input.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Problem> {
    let mut documents = Vec::new();
    for file in expand(paths)? {
        documents.extend(read_file(&file)?);
    }
    documents.iter().find_map(Document::misnamed).map_or(Ok(documents), Err)
}

/// The paths, with each folder replaced by the YAML and JSON files under it, by name. Hidden and empty ones are left out.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Problem> {
    let mut files = Vec::new();
    for path in paths {
        if path == "-" || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        walk(path, &mut files)?;
        if files.len() == before {
            return Err(Problem::about(&path.to_string_lossy(), "the folder has no .yaml, .yml or .json file"));
        }
    }
    Ok(files)
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Problem> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| unreadable(&folder.to_string_lossy(), &error))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // A link to a folder is not followed: it could lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, files)?;
        } else if matches!(extension.to_str(), Some("yaml" | "yml" | "json"))
            && !fs::metadata(&path).is_ok_and(|file| file.len() == 0)
        {
            files.push(path);
        }
    }
    Ok(())
}

/// The documents of one file, or with `-` of standard input.
pub fn read_file(path: &Path) -> Result<Vec<Document>, Problem> {
    let limit = MAX_FILE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let (name, outcome) = if path == "-" {
        ("<stdin>".into(), io::stdin().take(limit).read_to_end(&mut bytes))
    } else {
        (path.to_string_lossy(), File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)))
    };
    outcome.map_err(|error| unreadable(&name, &error))?;
    if bytes.is_empty() {
        return Err(Problem::about(&name, "it is empty; see whether the command that wrote it failed"));
    }
    parse(&name, &bytes)
}

fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem::about(name, format!("it cannot be read: {error}"))
}

/// The documents in `bytes`. Problems are reported under `name`.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Problem> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::about(name, format!("it is over {} MiB; split it", MAX_FILE_BYTES >> 20)));
    }
    let source = Source::decode(name, bytes)?;
    let mut builder = Builder::new(&source);
    match json_values(&source.text) {
        Some(parts) => parts.into_iter().try_for_each(|part| builder.read_json(part))?,
        None => builder.read_yaml()?,
    }
    let mut documents = Vec::new();
    for (tree, repeated) in builder.documents {
        unwrap(&source, tree, &repeated, &mut documents)?;
    }
    Ok(documents)
}

/// The range of each top-level value, if the text is JSON. Several in a row, as `jq` prints, are not valid YAML.
fn json_values(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        let end = stream.byte_offset();
        parts.push(end - text[start..end].trim_start().len()..end);
        start = end;
    }
    Some(parts)
}

fn unwrap(source: &Arc<Source>, tree: Tree, repeated: &[Span], into: &mut Vec<Document>) -> Result<(), Problem> {
    let Tree { mut value, mut place } = tree;
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let api_version = value["apiVersion"].clone();
    if item_kind.is_some()
        && let Some(items) = value.get_mut("items")
    {
        value = items.take();
        place = place
            .children
            .into_iter()
            .rfind(|(key, _)| &**key == "items")
            .map_or_else(Place::default, |(_, items)| items);
    }
    match value {
        Value::Null => {}
        Value::Object(_) => into.push(Document::new(value, source.clone(), place, repeated.to_vec())),
        Value::Array(items) => {
            let mut repeated = repeated;
            let mut places = place.children.into_iter().map(|(_, place)| place).peekable();
            for mut value in items {
                let place = places.next().unwrap_or_default();
                let end = places.peek().map_or(usize::MAX, |next| next.value.range().start);
                let own;
                (own, repeated) = repeated.split_at(repeated.iter().take_while(|key| key.range().start < end).count());
                // The API server leaves `apiVersion` and `kind` out of the items of a typed list, such as a NodeList.
                if let (Some(fields), Some(kind)) =
                    (value.as_object_mut(), item_kind.as_deref().filter(|kind| !kind.is_empty()))
                {
                    fields.entry("kind").or_insert(kind.into());
                    fields.entry("apiVersion").or_insert(api_version.clone());
                }
                unwrap(source, Tree { value, place }, own, into)?;
            }
        }
        _ => {
            let message =
                "this is not a manifest; give objects with apiVersion and kind, as kubectl get -o yaml prints them";
            return Err(Problem::error(source, place.value, message));
        }
    }
    Ok(())
}
