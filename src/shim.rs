//! The `helm` and `kustomize` that helmfile sees, and the age plugin and gpg that sops sees: hands
//! each call to the request's broker.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::config::Env;
use crate::helm::call::{self, Call, Reply};
use crate::process;

/// Hands the call to the broker, if this process was started under one of a request's names for it.
pub fn run(args: &[OsString]) -> Option<ExitCode> {
    let command = match Path::new(args.first()?).file_name()?.to_str()? {
        "helm" => None,
        "kustomize" => Some(call::KUSTOMIZE_COMMAND.into()),
        call::AGE_PROGRAM => return for_sops(age_plugin),
        call::GPG_PROGRAM => return for_sops(|socket, env| gpg(socket, &args[1..], env)),
        _ => return None,
    };
    let env = Env::from_process();
    let socket = env.path(call::SOCKET_VARIABLE)?;
    let args = command.into_iter().chain(args[1..].iter().cloned());
    Some(
        relay(&socket, args, &env, &mut io::stdout().lock()).unwrap_or_else(|error| {
            let _ = writeln!(
                io::stderr(),
                "Error: Tiphys could not take this helm call: {error}"
            );
            ExitCode::FAILURE
        }),
    )
}

fn for_sops(play: impl FnOnce(&Path, &Env) -> io::Result<ExitCode>) -> Option<ExitCode> {
    let env = Env::from_process();
    let socket = env.path(call::SOCKET_VARIABLE)?;
    Some(play(&socket, &env).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "Tiphys could not be asked for a key: {error}");
        ExitCode::FAILURE
    }))
}

/// age's `identity-v1` protocol. Without a key it reports no error, so that sops tries its others.
fn age_plugin(socket: &Path, env: &Env) -> io::Result<ExitCode> {
    let (mut lines, mut stdout) = (io::stdin().lock().lines(), io::stdout().lock());
    let mut bodies = Vec::new();
    while let Some(line) = lines.next().transpose()?.filter(|line| line != "-> done") {
        if line.starts_with("-> recipient-stanza 0 ") {
            bodies.extend(lines.next().transpose()?);
        }
    }
    lines.next();
    // Stanzas that only exercise parsers may have a short body, or none.
    let body = bodies.into_iter().max_by_key(String::len);
    let args = [call::AGE_PROGRAM.into(), body.unwrap_or_default().into()];
    let mut key = Vec::new();
    relay(socket, args.into_iter(), env, &mut key)?;
    if !key.is_empty() {
        let key = BASE64_STANDARD_NO_PAD.encode(key);
        writeln!(stdout, "-> file-key 0\n{key}")?;
        // age answers `ok`, with an empty body.
        lines.nth(1);
    }
    writeln!(stdout, "-> done\n")?;
    Ok(ExitCode::SUCCESS)
}

/// Only decrypting needs a key. Anything else is for the real gpg.
fn gpg(socket: &Path, args: &[OsString], env: &Env) -> io::Result<ExitCode> {
    if args != ["-d"] {
        let real = process::find("gpg", env).ok_or(io::Error::other("gpg is not installed"))?;
        return Err(process::exec(&real, args));
    }
    let args = std::iter::once(call::GPG_PROGRAM.into());
    relay(socket, args, env, &mut io::stdout().lock())
}

fn relay(
    socket: &Path,
    args: impl Iterator<Item = OsString>,
    env: &Env,
    stdout: &mut impl Write,
) -> io::Result<ExitCode> {
    let args = args.map(OsString::into_string).collect::<Result<_, _>>();
    let call = Call {
        token: env.get(call::TOKEN_VARIABLE).unwrap_or_default().to_owned(),
        cwd: std::env::current_dir()?,
        args: args.map_err(|_| io::Error::other("an argument is not UTF-8"))?,
        env: env
            .iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
    };
    let mut broker = UnixStream::connect(socket)?;
    send(&mut broker, &serde_json::to_vec(&call)?)?;
    loop {
        let mut reply = Vec::new();
        receive(&mut broker, &mut reply)?;
        match serde_json::from_slice(&reply)? {
            Reply::Read(path) if path == Path::new("/dev/stdin") => {
                let mut bytes = Vec::new();
                io::stdin().read_to_end(&mut bytes)?;
                send(&mut broker, &bytes)?;
            }
            Reply::Read(path) => send(&mut broker, &std::fs::read(path)?)?,
            Reply::Exec(program, args) => {
                let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
                return Err(process::exec(&program, &args));
            }
            Reply::Exit(status) => {
                receive(&mut broker, stdout)?;
                receive(&mut broker, &mut io::stderr().lock())?;
                return Ok(ExitCode::from(status));
            }
        }
    }
}

fn send(broker: &mut UnixStream, frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
    broker.write_all(&length.to_be_bytes())?;
    broker.write_all(frame)
}

fn receive(broker: &mut UnixStream, sink: &mut impl Write) -> io::Result<()> {
    let mut length = [0; 4];
    broker.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    if io::copy(&mut broker.take(length), sink)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    sink.flush()
}
