#!/usr/bin/env bash
# Installs the Debian packages that are missing from the named groups: build, test, sanitize.
set -euo pipefail

declare -A groups=(
  [build]="ccache cmake g++ libboost-dev libcli11-dev libffi-dev libfmt-dev libspdlog-dev
           libsqlite3-dev libxxhash-dev
           libvulkan-dev libyaml-cpp-dev libzstd-dev llvm-19-dev ninja-build nlohmann-json3-dev
           opencl-c-headers patchelf python3 python3-venv zlib1g-dev"
  [test]="clang-19 clang-format-19 clang-tidy-19 curl libclang-19-dev
          gdb libc6-dev-amd64-cross libc6-dev-arm64-cross
          libdnnl-dev libgmock-dev libgtest-dev libopenblas-dev lld-19 qemu-user
          g++-aarch64-linux-gnu glslang-tools g++-mingw-w64-x86-64-posix mesa-vulkan-drivers
          ocl-icd-opencl-dev oclgrind pocl-opencl-icd spirv-tools chromium openmpi-bin"
  [sanitize]="libclang-rt-19-dev"
)

wanted=()
for group in "$@"; do
  for package in ${groups[$group]}; do wanted+=("$package"); done
done

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian. Make sure that you have its equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update -qq
"${apt[@]}" install -qq --yes --no-install-recommends "${missing[@]}"
