#include "poprt/server/models/workers.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace poprt::server {

struct Workers::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(int threads) : pool_(std::make_unique<Pool>(threads)) {}

Workers::~Workers() { pool_->join(); }

void Workers::post(std::function<void()> task) { boost::asio::post(pool_->get_executor(), std::move(task)); }

}  // namespace poprt::server
