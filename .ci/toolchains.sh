# shellcheck shell=bash
# The compilers, Pythons and emulator of .ci/wheels and .ci/packaging, for an x86-64 machine.
# Each comes from conda-forge on first need, and stays in build/wheels.

toolchains=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../build/wheels")
tools=$toolchains/tools
qemu=$tools/bin/qemu-execve-aarch64
GLIBC=2.28
# shellcheck disable=SC2034 # the scripts that source this use it
PYTHONS=(cp310 cp311 cp312 cp313 cp314 cp314t)

# Every interpreter that starts should find its modules compiled.
unset PYTHONDONTWRITEBYTECODE

# conda_create PREFIX ARGUMENT...
conda_create() {
    rm -rf "$1"
    micromamba create -y -q --no-pyc -c conda-forge -p "$@"
}

need_tools() {
    [[ ! -e $tools/installed ]] || return 0
    # gcc 14, as in the manylinux images.
    conda_create "$tools" python=3.14 pip patchelf qemu-execve-aarch64 \
        gcc_impl_linux-{64,aarch64}=14 sysroot_linux-{64,aarch64}=$GLIBC
    "$tools/bin/pip" install -q --root-user-action ignore 'auditwheel>=6.4' build
    # conda's gcc would add its own library folder to all that it links.
    sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs
    touch "$tools/installed"
}

# Below, a TARGET is an ABI and a processor, such as cp314t-aarch64.

version_of() {
    local minor=${1#cp3}
    echo "3.${minor%%[t-]*}"
}

# pip_for TARGET FOLDER REQUIREMENT... installs wheels without starting the target's Python.
pip_for() {
    local target=$1 folder=$2 minor platforms=()
    for minor in $(seq "${GLIBC#2.}" -1 17); do
        platforms+=("--platform=manylinux_2_${minor}_${target#*-}")
    done
    "$tools/bin/pip" install -q --root-user-action ignore --no-compile --only-binary :all: \
        --python-version "$(version_of "$target")" --abi "${target%-*}" "${platforms[@]}" \
        --platform "manylinux2014_${target#*-}" --target "$folder" "${@:3}"
}

# need_python TARGET
need_python() {
    local prefix=$toolchains/$1 arch=${1#*-}
    [[ ! -e $prefix/installed ]] || return 0
    conda_create "$prefix" --platform "linux-${arch#x86_}" "python=$(version_of "$1")" \
        "python_abi=*=*_${1%-*}" libstdcxx
    pip_for "$1" "$prefix/build-needs" 'setuptools>=77' 'numpy>=2'
    touch "$prefix/installed"
}

# run_on TARGET PROGRAM ARGUMENT... For aarch64 that is under qemu, on the oldest glibc.
run_on() {
    if [[ $1 == *-aarch64 ]]; then
        QEMU_LD_PREFIX=$tools/aarch64-conda-linux-gnu/sysroot "$qemu" "${@:2}"
    else
        "${@:2}"
    fi
}
