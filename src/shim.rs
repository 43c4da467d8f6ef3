//! The `helm` that helmfile sees: hands each call to the request's broker.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use crate::config::Env;
use crate::helm::call::{self, Call, Reply};
use crate::process;

/// Hands the call to the broker, if this process was started as a request's `helm`.
pub fn run(args: &[OsString]) -> Option<ExitCode> {
    let command = match Path::new(args.first()?).file_name()?.to_str()? {
        "helm" => None,
        "kustomize" => Some(call::KUSTOMIZE_COMMAND.into()),
        call::NAMESPACE_PROGRAM => Some(call::NAMESPACE_COMMAND.into()),
        _ => return None,
    };
    let env = Env::from_process();
    let socket = env.path(call::SOCKET_VARIABLE)?;
    let args = command.into_iter().chain(args[1..].iter().cloned());
    Some(relay(&socket, args, &env).unwrap_or_else(|error| {
        let _ = writeln!(
            io::stderr(),
            "Error: Tiphys could not take this helm call: {error}"
        );
        ExitCode::FAILURE
    }))
}

fn relay(socket: &Path, args: impl Iterator<Item = OsString>, env: &Env) -> io::Result<ExitCode> {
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
                receive(&mut broker, &mut io::stdout().lock())?;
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
