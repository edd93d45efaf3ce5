RENAMED = {"charge": "pay", "approved": "accepted", "rows": "lines", "parcel": "shipment"}
