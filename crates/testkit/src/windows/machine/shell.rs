//! What sshd starts: cmd.exe or PowerShell as the default shell, and `powershell.exe` itself.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};

use super::drive::{Drive, ROOT};
use super::protocol::Request;
use super::setup::GUEST;
use super::state::{Folder, Settings};
use super::{HOME, command_line};
use crate::windows::Shell;

const SFTP_SERVER: &str = "/usr/lib/openssh/sftp-server";
const CMD_LIMIT: usize = 8191;
const PROCESS_LIMIT: usize = 32766;
const PROGRESS_NOISE: &str = "#< CLIXML\r\n<Objs Version=\"1.1.0.1\" \
    xmlns=\"http://schemas.microsoft.com/powershell/2004/04\"><Obj S=\"progress\" RefId=\"0\"></Obj></Objs>";

/// The login shell of every user.
pub(crate) fn login(arguments: &[String]) -> Result<u8> {
    let [_, command] = arguments else { bail!("the stand-in has no interactive shell") };
    if command.trim() == SFTP_SERVER {
        return Err(Command::new(SFTP_SERVER).args(["-d", ROOT]).exec().into());
    }
    Request::Login.send()?;
    let settings = Folder::inside().settings()?;
    let (wrapping, limit) = match settings.shell {
        Shell::Cmd => (r#""c:\windows\system32\cmd.exe" /c """#.len(), CMD_LIMIT),
        Shell::PowerShell => (0, PROCESS_LIMIT),
    };
    let length = wrapping + command.encode_utf16().count();
    if length > limit {
        Folder::inside().violation(format!("a command line of {length} characters is over {limit}"));
        eprint!("{}\r\n", settings.say("The command line is too long.", "Die Befehlszeile ist zu lang."));
        return Ok(1);
    }
    match settings.shell {
        Shell::Cmd => cmd(&settings, command),
        Shell::PowerShell => default_powershell(&settings, command),
    }
}

fn cmd(settings: &Settings, command: &str) -> Result<u8> {
    let words = command_line::split(command);
    let Some((program, arguments)) = words.split_first() else { return Ok(0) };
    let built_in = program.eq_ignore_ascii_case("echo");
    if !built_in && !is_powershell(program) {
        let message = settings.say(
            "'?' is not recognized as an internal or external command,\r\noperable program or batch file.",
            "Der Befehl \"?\" ist entweder falsch geschrieben oder\r\nkonnte nicht gefunden werden.",
        );
        eprint!("{}\r\n", message.replace('?', program));
        return Ok(1);
    }
    let operators = command.split('"').step_by(2).any(|bare| bare.contains(['&', '|', '<', '>', '^']));
    if operators || command.contains(['%', '\n']) {
        Folder::inside().violation("cmd.exe would act on special characters in a command");
        return Ok(1);
    }
    if built_in {
        print!("{}\r\n", command.split_once(' ').unwrap_or_default().1);
        return Ok(0);
    }
    powershell(arguments)
}

fn default_powershell(settings: &Settings, command: &str) -> Result<u8> {
    let words = command_line::split(command);
    // Such a command means the same to any shell, which saves starting one PowerShell to start another.
    let plain = command.chars().all(|letter| letter.is_ascii_alphanumeric() || " .-+/=".contains(letter));
    match words.split_first() {
        Some((program, arguments)) if plain && is_powershell(program) => Ok(powershell(arguments)?.min(1)),
        _ => run(settings, &words.join(" "), "-Command"),
    }
}

pub(crate) fn is_powershell(program: &str) -> bool {
    let program = program.to_lowercase();
    let name = program.strip_prefix(r"c:\windows\system32\windowspowershell\v1.0\").unwrap_or(&program);
    matches!(name, "powershell" | "powershell.exe")
}

/// `powershell.exe`.
pub(crate) fn powershell(arguments: &[String]) -> Result<u8> {
    let settings = Folder::inside().settings()?;
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(option) = arguments.next() {
        match option.to_lowercase().as_str() {
            "-noprofile" | "-noninteractive" | "-nologo" => {}
            "-executionpolicy" | "-inputformat" | "-outputformat" => {
                arguments.next().with_context(|| format!("{option} needs a value"))?;
            }
            "-command" | "-c" => return run(&settings, &arguments.collect::<Vec<_>>().join(" "), "-Command"),
            "-encodedcommand" => {
                let script = decode(arguments.next().unwrap_or_default())?;
                ensure!(arguments.next().is_none(), "a command was already given with -EncodedCommand");
                let code = run(&settings, &script, "-EncodedCommand")?;
                let _ = io::stderr().write_all(PROGRESS_NOISE.as_bytes());
                return Ok(code);
            }
            "-file" => {
                let path = arguments.next().context("-File needs a path")?;
                return run(&settings, &call_file(path, arguments)?, "-Command");
            }
            _ => bail!("powershell.exe has no option {option}"),
        }
    }
    bail!("the stand-in has no interactive PowerShell")
}

fn call_file<'a>(path: &str, arguments: impl Iterator<Item = &'a str>) -> Result<String> {
    ensure!(path.to_lowercase().ends_with(".ps1"), "{path} does not have a '.ps1' extension");
    let file = Drive::inside().existing(path)?;
    if is_misread(&fs::read(&file)?) {
        Folder::inside().violation(format!("{path} is not ASCII and has no byte order mark"));
    }
    let quote = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let words: Vec<_> =
        arguments.map(|word| if word.starts_with('-') { word.to_owned() } else { quote(word) }).collect();
    let file = quote(&file.to_string_lossy());
    Ok(format!("& {file} {}; if ($?) {{ exit 0 }} else {{ exit $LASTEXITCODE }}", words.join(" ")))
}

/// Windows PowerShell reads a script without a byte order mark in the ANSI code page.
pub(crate) fn is_misread(script: &[u8]) -> bool {
    !script.is_ascii() && !script.starts_with(b"\xef\xbb\xbf") && !script.starts_with(b"\xff\xfe")
}

fn decode(encoded: &str) -> Result<String> {
    let bytes = STANDARD.decode(encoded).context("the value of -EncodedCommand is not base64")?;
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
    String::from_utf16(&units).context("the value of -EncodedCommand is not UTF-16")
}

pub(crate) fn encode(script: &str) -> String {
    STANDARD.encode(script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
}

/// Runs real PowerShell with Windows' commands defined. `option` decides whether errors come as CLIXML.
fn run(settings: &Settings, script: &str, option: &str) -> Result<u8> {
    let script = format!(". {HOME}/powershell/Start.ps1\n{script}");
    let administrator = geteuid().is_root();
    let mut command = Command::new("/srv/powershell/powershell/pwsh");
    command.args(["-NoProfile", "-NonInteractive", option]);
    command.arg(if option == "-Command" { script } else { encode(&script) });
    command.env_clear().envs(env::vars().filter(|(name, _)| name.starts_with("SSH_C"))).envs([
        ("PATH", format!("{HOME}/bin").as_str()),
        ("HOME", if administrator { "/root" } else { "/home/guest" }),
        (
            "USERNAME",
            &env::var("USER").unwrap_or_else(|_| if administrator { "SYSTEM" } else { GUEST }.into()),
        ),
        ("COMPUTERNAME", &settings.host_name),
        ("OS", "Windows_NT"),
        ("PROCESSOR_ARCHITECTURE", "AMD64"),
        ("SystemDrive", "C:"),
        ("SystemRoot", r"C:\Windows"),
        ("ProgramData", r"C:\ProgramData"),
        ("ProgramFiles", r"C:\Program Files"),
        ("TEMP", r"C:\Windows\Temp"),
        ("LANG", settings.say("en_US.UTF-8", "de_DE.UTF-8")),
        ("STAND_IN_ADMINISTRATOR", if administrator { "yes" } else { "no" }),
        ("STAND_IN_ADDRESS", &settings.address.to_string()),
        ("NO_COLOR", "1"),
        ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
        ("POWERSHELL_UPDATECHECK", "Off"),
        ("POWERSHELL_DIAGNOSTICS_OPTOUT", "1"),
        ("DOTNET_EnableDiagnostics", "0"),
        ("DOTNET_TieredPGO", "0"),
    ]);
    // PowerShell's own release, unlike conda-forge's, brings no data on cultures.
    if !Path::new("/srv/powershell/lib").exists() {
        command.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
        command.env("DOTNET_SYSTEM_GLOBALIZATION_PREDEFINED_CULTURES_ONLY", "0");
    }
    // A .NET call with an unresolved path then fails, and leaves no oddly named file.
    command.current_dir("/proc").process_group(0).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start PowerShell")?;
    let output = child.stdout.take().context("PowerShell has no output")?;
    let relay = thread::spawn(move || relay_with_crlf(output));
    let status = child.wait()?;
    let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
    let _ = relay.join();
    Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
}

fn relay_with_crlf(mut output: impl Read) -> io::Result<()> {
    let (mut buffer, mut previous) = ([0; 8192], 0);
    loop {
        let length = output.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let mut converted = Vec::new();
        for &byte in &buffer[..length] {
            if byte == b'\n' && previous != b'\r' {
                converted.push(b'\r');
            }
            converted.push(byte);
            previous = byte;
        }
        io::stdout().write_all(&converted).and_then(|()| io::stdout().flush())?;
    }
}
