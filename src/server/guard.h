#pragma once

// Who may talk to the server.

#include "server/options.h"

namespace einforge::server {

/// Refuses an address that other machines can reach, unless there is a token.
void check_exposure(const Options& options);

/// Refuses a request that another site's page has caused, or that lacks the token. One that
/// `is_public` reads nothing of anyone's, and changes nothing.
void admit(const net::Request& request, const Options& options, bool is_public);

}  // namespace einforge::server
