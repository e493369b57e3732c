"""Starts the user's kind of shell with their own start-up files, and then gives the job's variables back to it.

Those files bring aliases and a prompt. They may also activate an environment, choose GPUs or change the folder, and
then a command would not run as it does in the job. All of this is plain `sh`, so that it works in a container too.
"""

from __future__ import annotations

import os

from .. import files
from ..site.member import Member

# A start-up file may set these though the job has none.
_OF_AN_ENVIRONMENT = (
    "CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_PROMPT_MODIFIER CONDA_SHLVL VIRTUAL_ENV VIRTUAL_ENV_PROMPT PYTHONHOME "
    "CUDA_VISIBLE_DEVICES"
)

# Each variable gets a copy under another name, which any shell can read, and which no secret leaves the memory for.
_START = r"""
_names=
for _name in $(env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
  case $_name in _ | SHLVL | PS1 | PROMPT* | TERM | OLDPWD | HIST* | SHELL* | ENV | ZDOTDIR) continue ;; esac
  eval "[ -z \"\${$_name+set}\" ] || { export MONKEY_KEPT_$_name=\"\$$_name\"; _names=\"\$_names $_name\"; }"
done
export MONKEY_KEPT="$_names" MONKEY_START="${0%/*}" MONKEY_PROMPT="($2) "
_kind=$1
command -v "$_kind" > /dev/null || _kind=bash
command -v "$_kind" > /dev/null || _kind=sh
case $_kind in
  bash) exec bash --rcfile "$MONKEY_START/bashrc" -i ;;
  zsh) MONKEY_ZDOTDIR=${ZDOTDIR:-$HOME} ZDOTDIR=$MONKEY_START exec zsh -i ;;
  fish) exec fish --init-command 'source $MONKEY_START/config.fish' -i ;;
  tcsh) MONKEY_KEPT_HOME=$HOME HOME=$MONKEY_START exec tcsh -i ;;
  *) MONKEY_ENV=${ENV-} ENV='$MONKEY_START/shrc' exec "$_kind" -i ;;
esac
"""

_RESTORE = rf"""
_path=$PATH
PS1=${{PS1#"${{CONDA_PROMPT_MODIFIER-}}"}}
[ -z "${{_OLD_VIRTUAL_PS1-}}" ] || PS1=$_OLD_VIRTUAL_PS1
unset {_OF_AN_ENVIRONMENT}
for _name in $(echo "$MONKEY_KEPT"); do
  eval "export $_name=\"\$MONKEY_KEPT_$_name\"" 2> /dev/null
  unset "MONKEY_KEPT_$_name"
done
[ "$PATH" = "$_path" ] || PATH=$PATH:$_path
\cd "$PWD" > /dev/null
PS1=$MONKEY_PROMPT$PS1
unset _name _path MONKEY_KEPT MONKEY_START MONKEY_PROMPT MONKEY_ENV MONKEY_ZDOTDIR
"""

_FISH = rf"""
set -l path $PATH
for name in {_OF_AN_ENVIRONMENT}; set -eg $name; end
for name in (string split -n ' ' $MONKEY_KEPT)
    set -l copy MONKEY_KEPT_$name
    if test $name = PWD; builtin cd $$copy; else; set -gx $name $$copy; end
    set -e $copy
end
for folder in $path; contains -- $folder $PATH; or set -gxa PATH $folder; end
set -g _monkey_prompt $MONKEY_PROMPT
functions -c fish_prompt _monkey_users_prompt
function fish_prompt; set -l theirs (_monkey_users_prompt); echo -n $_monkey_prompt; string join \n -- $theirs; end
set -e MONKEY_KEPT MONKEY_START MONKEY_PROMPT
"""

_TCSH = rf"""
setenv HOME "$MONKEY_KEPT_HOME"
if (-r ~/.tcshrc) then
  source ~/.tcshrc
else if (-r ~/.cshrc) then
  source ~/.cshrc
endif
set _path = "$PATH"
unsetenv {_OF_AN_ENVIRONMENT}
foreach _name ($MONKEY_KEPT)
  eval 'setenv '$_name' $MONKEY_KEPT_'$_name':q'
  unsetenv MONKEY_KEPT_$_name
end
if ("$PATH" != "$_path") setenv PATH "${{PATH}}:$_path"
chdir "$PWD"
set prompt = "$MONKEY_PROMPT$prompt"
unset _name _path
unsetenv MONKEY_KEPT MONKEY_START MONKEY_PROMPT
"""

_FILES = {
    "start": _START,
    "bashrc": "if [ -r ~/.bashrc ]; then . ~/.bashrc; fi\n: ${PROMPT_DIRTRIM:=1}" + _RESTORE,
    "shrc": 'ENV=$MONKEY_ENV\nif [ -r "$ENV" ]; then . "$ENV"; fi' + _RESTORE,
    ".zshenv": 'ZDOTDIR=$MONKEY_ZDOTDIR\nif [ -r "$ZDOTDIR/.zshenv" ]; then . "$ZDOTDIR/.zshenv"; fi\n'
    "MONKEY_ZDOTDIR=$ZDOTDIR ZDOTDIR=$MONKEY_START\n",
    ".zshrc": "ZDOTDIR=$MONKEY_ZDOTDIR\n[[ $HISTFILE != $MONKEY_START/* ]] || HISTFILE=$ZDOTDIR/.zsh_history\n"
    'if [ -r "$ZDOTDIR/.zshrc" ]; then . "$ZDOTDIR/.zshrc"; fi' + _RESTORE,
    "config.fish": _FISH,
    ".tcshrc": _TCSH,
}
_KINDS = ("bash", "zsh", "fish", "tcsh", "sh", "dash", "ksh", "ash")


def command(member: Member, kind: str = "bash") -> list[str]:
    """`kind` is the name of the user's shell. Where that is missing or unknown they get bash, or else sh."""
    os.makedirs(folder := f"{member.control}/shell", exist_ok=True)
    for name, text in _FILES.items():
        if not os.path.exists(f"{folder}/{name}"):
            files.write_atomically(f"{folder}/{name}", text.encode(), durable=False)
    return ["sh", f"{folder}/start", kind if kind in _KINDS else "bash", member.order.job[-3:], "-i"]
