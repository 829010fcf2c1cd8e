#Requires -RunAsAdministrator
# Lets boatswain log in to this Windows machine over SSH, as an administrator. It switches password login
# off for SSH, keeps the keys that are already allowed, and may be run again.
#
#   powershell.exe -ExecutionPolicy Bypass -File prepare.ps1

# One block, so that an error stops all that follows even when this is pasted into a console.
& {
    $ErrorActionPreference = 'Stop'
    $publicKey = '@PUBLIC_KEY@'
    $folder = Join-Path $env:ProgramData 'ssh'
    $configFile = Join-Path $folder 'sshd_config'
    $keysFile = Join-Path $folder 'administrators_authorized_keys'
    $hostKeyFile = Join-Path $folder 'ssh_host_ed25519_key.pub'

    function Start-Sshd {
        if (-not (Get-Service -Name sshd -ErrorAction SilentlyContinue)) {
            Write-Host 'Installing the OpenSSH server, which can take some minutes.'
            $null = Add-WindowsCapability -Online -Name 'OpenSSH.Server~~~~0.0.1.0'
        }
        Set-Service -Name sshd -StartupType Automatic
        # The first start writes the folder, the stock configuration and the host keys.
        Start-Service -Name sshd
    }

    function Add-Key {
        $lines = @()
        if (Test-Path -LiteralPath $keysFile) { $lines = @([IO.File]::ReadAllLines($keysFile)) }
        if (-not ($lines -cmatch "^[^#]*$([regex]::Escape($publicKey))")) { $lines += "$publicKey boatswain" }
        # Written even if it has the key, because sshd cannot read the UTF-16 that PowerShell's > makes.
        [IO.File]::WriteAllText($keysFile, ($lines -join "`r`n") + "`r`n")
        # sshd ignores the file unless only SYSTEM (SY) and Administrators (BA) may change it. These stand
        # for SIDs, and so hold in any display language.
        $acl = Get-Acl -LiteralPath $keysFile
        $acl.SetSecurityDescriptorSddlForm('O:BAD:P(A;;FA;;;SY)(A;;FA;;;BA)', 'Owner, Access')
        Set-Acl -LiteralPath $keysFile -AclObject $acl
    }

    function Set-KeysOnly {
        $before = [IO.File]::ReadAllText($configFile)
        $config = $before
        $head = "# Set for boatswain. The first value of a setting wins.`r`n" +
            "PubkeyAuthentication yes`r`nPasswordAuthentication no`r`n`r`n"
        if (-not $config.StartsWith($head)) { $config = $head + $config.Replace($head, '') }
        # The stock file names the group in English, which an older sshd does not translate. It then reads
        # each administrator's own file, whose keys must go on working.
        $group = (Get-LocalGroup -SID 'S-1-5-32-544').Name.ToLowerInvariant()
        if ($config -notmatch "(?m)^\s*Match\s+Group\s+`"?$([regex]::Escape($group))`"?\s*$") {
            $config += "`r`nMatch Group `"$group`"`r`n" +
                "    AuthorizedKeysFile __PROGRAMDATA__/ssh/administrators_authorized_keys .ssh/authorized_keys`r`n"
        }
        if ($config -cne $before) { [IO.File]::WriteAllText($configFile, $config) }
        # Also when nothing changed, in case an earlier run was stopped just here.
        Restart-Service -Name sshd
    }

    function Open-SshPort {
        # Windows' own rule may be absent, or be for private networks only.
        if (-not (Get-NetFirewallRule -Name 'boatswain-ssh' -ErrorAction SilentlyContinue)) {
            # A function in a module does not see this block's $ErrorActionPreference.
            $null = New-NetFirewallRule -Name 'boatswain-ssh' -DisplayName 'SSH for boatswain' `
                -Direction Inbound -Protocol TCP -LocalPort 22 -Profile Any -Action Allow -ErrorAction Stop
        }
    }

    function Write-NextStep {
        $hostKey = [Convert]::FromBase64String((-split [IO.File]::ReadAllText($hostKeyFile))[1])
        $digest = [Convert]::ToBase64String([Security.Cryptography.SHA256]::Create().ComputeHash($hostKey))
        $routed = Get-NetIPConfiguration | Where-Object { $_.IPv4DefaultGateway } | Select-Object -First 1
        $address = if ($routed) { @($routed.IPv4Address)[0].IPAddress } else { $env:COMPUTERNAME }
        $user = $env:USERNAME
        if ($user.EndsWith('$')) {
            # This runs as SYSTEM, which cannot log in.
            $user = 'Administrator'
        } elseif ($env:USERDOMAIN -ne $env:COMPUTERNAME) {
            $user = "$env:USERDOMAIN\$user"
        }
        "SSH is ready. The host key's fingerprint is SHA256:$($digest.TrimEnd('='))"
        'To join this machine, add this entry to the data of the ConfigMap windows-instances:'
        "  ${address}: username=$user"
    }

    Start-Sshd
    Add-Key
    Set-KeysOnly
    Open-SshPort
    Write-NextStep
}
