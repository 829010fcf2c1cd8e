# Answers with the end of each service's log, as JSON between two markers. It changes nothing.

$serviceLogs = @{}
if (Test-Folder 'C:\var\log') {
    foreach ($entry in [IO.Directory]::GetFileSystemEntries((Get-NativePath 'C:\var\log'))) {
        $stem = [IO.Path]::GetFileName($entry)
        # All of them together must stay within what is read of one command.
        $text = Read-Text "C:\var\log\$stem\$stem.log" 80KB
        if ($text) { $serviceLogs[$stem] = [Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($text)) }
    }
}
[Console]::Out.WriteLine("boatswain-answer $(Format-Json $serviceLogs) boatswain-end")
